"""The pytest plugin, in suites of its own that run in a new process."""

import json
import textwrap

import pytest

import otel_agent_obs as obs
from tests.support.receivers import HttpReceiver

SHOP = """
import otel_agent_obs as obs

orders = {}

@obs.tool(display={"card": "mask"})
@obs.check("order_status", read=lambda order_id: orders.get(order_id, "paid"), expect="refunded")
def refund(order_id, card="4111-1111", works=True):
    if works:
        orders[order_id] = "refunded"
    return "ok"

@obs.tool
def notify():
    return "sent"

@obs.agent
def support(order_id, works=True):
    notify()
    return refund(order_id, works=works)
"""


@pytest.fixture
def run(pytester, monkeypatch):
    # Other packages' plugins are slow to load, and some import the SDK.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(source):
        imports = "import pytest\nimport otel_agent_obs as obs\nfrom shop import *\n"
        pytester.makepyfile(shop=SHOP, test_suite=imports + textwrap.dedent(source))
        return pytester.runpytest_subprocess("-p", "otel_agent_obs.testing", "-W", "error")

    return run


def test_a_false_success_fails_and_prints_the_tree(run):
    result = run("""
        def test_real(agent_trace):
            assert support("A-1") == "ok"
            agent_trace.assert_observed()

        def test_false(agent_trace):
            assert support("A-2", works=False) == "ok"
            agent_trace.assert_observed()

        def test_nothing_checked(agent_trace):
            notify()
            agent_trace.assert_observed()

        def test_nothing_at_all(agent_trace):
            agent_trace.assert_observed()

        def test_strict(agent_trace):
            support("A-3")
            agent_trace.assert_observed(fail_on_unchecked=True)
    """)
    result.assert_outcomes(passed=1, failed=4)
    result.stdout.fnmatch_lines(
        [
            "*_ test_false _*",
            "E * AssertionError: ? needs_evidence order_status: snapshot_not_advanced"
            "  (read: paid, expected: refunded)",
            "E * invoke_agent support *",
            "E * ├─ execute_tool notify *unchecked",
            "E * └─ execute_tool refund *",
            "E * └─ ? needs_evidence order_status *",
            "*_ test_nothing_checked _*",
            "E * AssertionError: no verdict, so nothing was verified*",
            "*_ test_nothing_at_all _*",
            "E * No span has ended.",
            "*_ test_strict _*",
            "E * AssertionError: unchecked execute_tool notify",
        ]
    )
    result.stdout.no_fnmatch_line("*def assert_observed*")


def test_a_failure_says_what_the_check_raised(run):
    result = run("""
        def test_broken(agent_trace):
            obs.observe("order_status", read=lambda: orders["A-1"], expect="refunded")
            agent_trace.assert_observed()
    """)
    result.stdout.fnmatch_lines(
        [
            "agent_trace = <AgentTrace: 1 span, 1 verdict>",
            "E * AssertionError: * snapshot_fields_missing  (raised KeyError: 'A-1')",
        ]
    )


def test_a_suite_that_does_not_ask_gets_no_sdk_and_no_provider(run):
    run("""
        import sys
        from opentelemetry import trace

        def test_untouched():
            support("A-1")
            assert "otel_agent_obs.testing" in sys.modules
            assert not [name for name in sys.modules if name.startswith("opentelemetry.sdk")]
            assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    """).assert_outcomes(passed=1)


def test_a_test_sees_its_own_threads_and_tasks_and_nothing_left_by_another(run):
    run("""
        import asyncio, threading
        from concurrent.futures import ThreadPoolExecutor

        started, go = threading.Event(), threading.Event()

        @obs.agent
        def straggler():
            started.set()
            go.wait(30)
            refund("old", works=False)

        left_running = threading.Thread(target=straggler)

        def test_first(agent_trace):
            refund("first", works=False)
            left_running.start()
            assert started.wait(30)

        def test_second(agent_trace):
            go.set()
            left_running.join()
            assert (agent_trace.spans, agent_trace.verdicts) == ([], [])

            @obs.agent
            async def both():
                await asyncio.gather(*(asyncio.to_thread(refund, name) for name in "ab"))
                return obs.verdicts()

            assert set(asyncio.run(both())) == set(agent_trace.verdicts)
            agent_trace.assert_observed(fail_on_unchecked=True)
            with ThreadPoolExecutor() as pool:
                pool.submit(refund, "c", works=False).result()
            assert [v.status for v in agent_trace.verdicts[1:]] == ["observed", "needs_evidence"]
            assert len(agent_trace.spans) == 7
            with pytest.raises(AssertionError, match="needs_evidence order_status"):
                agent_trace.assert_observed()
    """).assert_outcomes(passed=2)


CONFIGURE = 'obs.configure("shop", file="spans.jsonl", display={"order_id": "mask"})'


@pytest.mark.parametrize(
    ("before", "after"), [(CONFIGURE, ""), ("", CONFIGURE)], ids=["1st", "2nd"]
)
def test_it_works_beside_the_applications_own_configure(run, pytester, before, after):
    run(f"""
        {before}

        def test_it(agent_trace):
            {after}
            refund("A-1")
            agent_trace.assert_observed()
            arguments = agent_trace.spans[-1].attributes["gen_ai.tool.call.arguments"]
            assert arguments == '{{"card":"***","order_id":"***","works":true}}'
    """).assert_outcomes(passed=1)
    exported = (pytester.path / "spans.jsonl").read_text()
    assert exported.count(json.dumps("execute_tool refund")) == 1
    assert "gen_ai.tool.call.arguments" not in exported


def test_it_sends_spans_nowhere_itself(run, monkeypatch):
    with HttpReceiver() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.endpoint)
        run("""
            def test_it(agent_trace):
                refund("A-1")
                assert obs.flush(30)
                obs.configure()  # The application's own wish to export is not overruled.
                notify()
                assert obs.flush(30)
                assert len(agent_trace.spans) == 3
        """).assert_outcomes(passed=1)
    assert receiver.names == ["execute_tool notify"]


def test_it_joins_the_hosts_provider_and_a_span_around_the_test(run):
    run("""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        trace.set_tracer_provider(TracerProvider())

        @pytest.fixture(scope="module", autouse=True)
        def around():
            with trace.get_tracer("suite").start_as_current_span("suite"):
                yield

        @pytest.mark.parametrize("order_id", ["A-1", "A-2"])
        def test_it(agent_trace, order_id):
            refund(order_id)
            assert [span.name for span in agent_trace.spans] == [
                "✓ observed order_status", "execute_tool refund"
            ]
    """).assert_outcomes(passed=2)


def test_a_sampler_cannot_hide_a_bad_verdict(run, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    result = run("""
        def test_it(agent_trace):
            refund("A-1")
            agent_trace.assert_observed()
            refund("A-2", works=False)
            agent_trace.assert_observed()
    """)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *needs_evidence (not sampled): snapshot_not_advanced"])


WHOLE_AGENT = """
    import time

    def test_a_finding_and_a_read_fail_nothing(agent_trace):
        check = obs.check("order", read=lambda: "sent", expect="gone", declined=lambda reply: True)
        obs.tool("cancel")(check(lambda: "no"))()
        obs.tool("get", read_only=True)(lambda: None)()
        agent_trace.assert_observed(fail_on_unchecked=True)
        assert agent_trace.verdicts == []

    def test_a_mismatch_and_a_claim_are_named(agent_trace):
        with obs.agent("support"):
            obs.observe("account", read=lambda: {"plan": "basic"}, expect=obs.has(plan="pro"))
            obs.check_reply("I have refunded your order.", actions=["refund"])
        with pytest.raises(AssertionError) as failure:
            agent_trace.assert_observed()
        mismatch, claim = str(failure.value).splitlines()[:2]
        assert mismatch.endswith('(plan: expected "pro", read "basic")')
        assert "claim_without_call" in claim
        assert ("I have refunded" in claim) == bool(agent_trace.spans)

    def test_a_later_verdict_replaces_the_awaited_one(agent_trace, tmp_path):
        store, paid = obs.Store(tmp_path / "store.db"), []

        @obs.tool
        @obs.check("payout", read=lambda: len(paid), expect=1, within=600, store=store)
        def pay():
            return "accepted"

        pay()
        with pytest.raises(AssertionError, match="awaiting_evidence"):
            agent_trace.assert_observed()
        paid.append("P-1")
        while not obs.recheck(store):
            time.sleep(0.1)
        store.close()
        agent_trace.assert_observed(fail_on_unchecked=True)
        assert [verdict.status for verdict in agent_trace.verdicts] == ["observed"]
"""


@pytest.mark.parametrize("sampler", ["always_on", "always_off"])
def test_findings_claims_and_later_verdicts_count_for_what_they_are(run, monkeypatch, sampler):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    run(WHOLE_AGENT).assert_outcomes(passed=3)


def test_min_observed_fails_on_writes_that_were_declined_or_unchecked(agent_trace):
    with pytest.raises(AssertionError, match="nothing was observed in 0 writes"):
        agent_trace.assert_observed(min_observed=0)
    orders = {}

    @obs.tool
    @obs.check("order", read=orders.copy, expect=obs.has(A=1), declined=lambda result: result)
    def write(refuse):
        orders.update({} if refuse else {"A": 1})
        return refuse

    write(True)
    write(False)
    obs.tool("mail")(lambda: None)()
    obs.tool("search", read_only=True)(lambda: None)()

    agent_trace.assert_observed()
    agent_trace.assert_observed(min_observed=33)
    with pytest.raises(AssertionError, match=r"\(1 of 3\), but at least 34% .*1 declined, 1 unch"):
        agent_trace.assert_observed(min_observed=34)


@pytest.mark.parametrize("limit", [True, "90", 101, float("nan"), 0.9, 1])
def test_min_observed_is_a_percentage(agent_trace, limit):
    with pytest.raises((TypeError, ValueError), match="percentage"):
        agent_trace.assert_observed(min_observed=limit)
