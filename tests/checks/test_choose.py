"""`obs.choose` picks the checks for each call, as a decorator and in `ToolChecks`."""

import asyncio
import functools
import logging

import pytest
from opentelemetry import trace

import otel_agent_obs as obs


class Memory:
    """One tool that reads, writes and forgets."""

    def __init__(self):
        self.notes, self.asked, self.drops = {}, [], False

    def run(self, command, key, text=None):
        if command == "set" and not self.drops:
            self.notes[key] = {"text": text}
        if command == "forget":
            self.notes.pop(key, None)
        if command == "slow get":
            raise TimeoutError
        return self.notes.get(key)

    def checks_for(self, command):
        self.asked.append(command)
        if command in ("get", "slow get"):
            return obs.READ_ONLY
        if command == "set":
            return obs.check("note", read=lambda key: self.notes.get(key), expect=obs.has("text"))
        return None


@pytest.fixture
def memory():
    return Memory()


@pytest.fixture(params=["decorator", "async decorator", "tool set", "async tool set"])
def tool(request):
    """`tool(memory, chooser, gate)` gives a function that takes the tool's arguments by name."""

    def make(memory, chooser, gate=None):
        if "tool set" in request.param:
            checks = obs.ToolChecks({"memory": obs.choose(chooser)}, gate=gate)

            def run(name, arguments):
                return memory.run(**arguments)

            if request.param == "tool set":
                return lambda **arguments: checks.call("memory", arguments, run)
            return lambda **arguments: asyncio.run(checks.acall("memory", arguments, run))

        def plain(command, key, text=None):
            return memory.run(command, key, text)

        async def coroutine(command, key, text=None):
            return memory.run(command, key, text)

        fn = obs.choose(chooser)(plain if request.param == "decorator" else coroutine)
        fn = obs.tool("memory")(gate(fn) if gate else fn)
        return fn if request.param == "decorator" else lambda **given: asyncio.run(fn(**given))

    return make


def test_each_call_is_checked_read_only_or_unchecked_as_the_function_says(tool, memory, summary):
    call = tool(memory, memory.checks_for)
    with obs.agent("support"):
        call(command="set", key="name", text="Ann")
        assert call(command="get", key="name") == {"text": "Ann"}
        memory.drops = True
        call(command="set", key="city", text="Oslo")
        call(command="forget", key="name")
        assert [verdict.status for verdict in obs.verdicts()] == ["observed", "needs_evidence"]

    assert memory.asked == ["set", "get", "set", "forget"]
    calls = summary.all("execute_tool")
    assert [span.attributes.get("agent_obs.read_only") for span in calls] == [
        None,
        True,
        None,
        None,
    ]
    assert summary.one("invoke_agent").attributes["agent_obs.verdicts.unchecked"] == 1


def test_it_is_asked_after_the_transformers_and_before_the_guards(tool, memory):
    def lower(request):
        return {**request.arguments, "command": request.arguments["command"].lower()}

    def guard(request):
        memory.asked.append("guard")

    def approve(request):
        memory.notes["name"] = {"text": "Ann"}  # Somebody else writes it during the wait.
        return obs.Decision(True, "on-call")

    guards = [guard, lambda request: obs.Ask("Set it?")]
    call = tool(
        memory, memory.checks_for, obs.Gate(transformers=[lower], guards=guards, approver=approve)
    )
    with obs.agent("support"):
        call(command="SET", key="name", text="Ann")
        [verdict] = obs.verdicts()

    assert memory.asked == ["set", "guard"]
    assert verdict.already_met  # So the baseline was read after the approval.


def test_a_read_only_call_may_repeat_while_other_guards_still_run(tool, memory, tmp_path):
    def no_secrets(request):
        return obs.Deny("That is private.") if request.arguments["key"] == "pin" else None

    store = obs.Store(tmp_path / "agent.db")
    gate = obs.Gate(guards=[obs.no_blind_retry, no_secrets], store=store, remember_for=60)
    call = tool(memory, memory.checks_for, gate)
    for _ in range(2):
        call(command="get", key="name")
        with pytest.raises(TimeoutError):
            call(command="slow get", key="name")
    assert store.unsettled() == []
    with pytest.raises(obs.Denied, match="private"):
        call(command="get", key="pin")
    call(command="set", key="name", text="Ann")
    with pytest.raises(obs.Denied, match="identical call"):
        call(command="set", key="name", text="Ann")


@pytest.mark.parametrize(
    ("chooser", "logged"),
    [
        (lambda key: {}[key], "KeyError"),
        (lambda: True, "must return an obs.check"),
        (lambda: obs.check("note", read=lambda: 1, expect=lambda: 2), "TypeError"),
    ],
)
def test_a_function_that_fails_leaves_an_unchecked_write(
    tool, memory, summary, caplog, chooser, logged
):
    call = tool(memory, chooser)
    with caplog.at_level(logging.WARNING), obs.agent("support"):
        for _ in range(2):
            assert call(command="set", key="a private key", text="Ann") == {"text": "Ann"}

    assert summary.one("invoke_agent").attributes["agent_obs.verdicts.unchecked"] == 2
    assert caplog.text.count(logged) == 1
    assert "a private key" not in caplog.text


def test_a_list_applies_every_check_and_a_check_beside_read_only_wins(tool, memory, summary):
    def checks():
        count = obs.check("count", read=lambda: len(memory.notes), expect=1)
        return [obs.READ_ONLY, memory.checks_for("set"), count]

    tool(memory, checks)(command="set", key="name", text="Ann")

    assert summary.names[:2] == ["✓ observed count", "✓ observed note"]
    assert "agent_obs.read_only" not in summary.one("execute_tool").attributes


def test_tell_passes_on_a_chosen_checks_verdict(memory):
    memory.drops = True
    checks = obs.ToolChecks({"memory": obs.choose(memory.checks_for)}, tell=True)
    told = checks.call("memory", {"command": "set", "key": "name", "text": "Ann"}, lambda *_: "ok")
    assert "did not change" in told


def test_a_read_only_step_does_not_make_its_whole_tool_read_only(memory, summary):
    step = obs.choose(memory.checks_for)(memory.run)
    with obs.agent("support"):
        obs.tool("rename")(lambda: step("get", "name"))()
    assert summary.one("invoke_agent").attributes["agent_obs.verdicts.unchecked"] == 1


def test_a_frameworks_own_span_is_marked_read_only(memory, summary):
    run = obs.choose(memory.checks_for)(memory.run)
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "run"}
    with (
        obs.agent("support"),
        trace.get_tracer("framework").start_as_current_span("tool", attributes=attributes),
    ):
        run("get", "name")
    assert summary.one("tool").attributes["agent_obs.read_only"] is True
    assert not summary.one("invoke_agent").attributes.get("agent_obs.verdicts.unchecked")


def test_a_chosen_check_is_final_at_once_since_no_worker_could_find_it(tmp_path, caplog):
    store = obs.Store(tmp_path / "agent.db")
    check = obs.check("paid", read=lambda: False, expect=True, within=60, store=store)
    with obs.agent("support"):
        obs.choose(lambda: check)(lambda: None)()
        [verdict] = obs.verdicts()
    assert verdict.final
    assert "within= cannot go with choose" in caplog.text


async def later(query): ...


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: obs.choose(later), "plain"),
        (lambda: obs.choose(obs.READ_ONLY), "takes a function"),
        (
            lambda: obs.choose(lambda sql: None)(lambda query: None),
            "takes 'sql', which nothing fills",
        ),
        (lambda: obs.tool(read_only=lambda query: True), "obs.choose"),
        (lambda: obs.tool(read_only="false"), "True or False"),
        (lambda: obs.ToolChecks({}, read_only=lambda name: True), "obs.choose"),
        (lambda: obs.ToolChecks({}, tell=lambda name: False), "True or False"),
        (lambda: obs.check("a", read=list, expect=1, baseline=lambda: False), "True or False"),
        (lambda: obs.check("a", read=list, expect=1, reconcile="no"), "True or False"),
    ],
)
def test_a_setting_that_cannot_be_honoured_raises(misuse, message):
    with pytest.raises(TypeError, match=message):
        misuse()


def test_a_name_that_a_call_lacks_is_logged_once_where_no_schema_is_known(caplog):
    account = {"plan": "basic"}
    check = obs.check("account", read=lambda: account, expect=obs.has("plan", "seets"))
    checks = obs.ToolChecks({"change": check})
    for plan in "pro", "team":
        checks.call("change", {"plan": plan, "seats": 5}, lambda name, given: account.update(given))
    assert caplog.text.count("names 'seets', which a call of change lacked") == 1


def test_checks_that_are_made_for_each_call_still_see_each_other():
    rows = []

    def checks_for(payee):
        return obs.check(
            "paid", read=lambda: [r for r in rows if r["to"] == payee], expect=obs.adds("cents")
        )

    @obs.choose(checks_for)
    async def pay(payee, cents, dropped=False):
        await asyncio.sleep(0)
        rows.extend([] if dropped else [{"to": payee, "cents": cents}])
        await asyncio.sleep(0)

    async def run():
        with obs.agent("support"):
            await asyncio.gather(pay("ann", 5), pay("ann", 5, dropped=True), pay("bob", 5))
            return [verdict.reason for verdict in obs.verdicts()]

    assert asyncio.run(run()) == [*["overlapping_action"] * 2, "expected_state_observed"]


def plain(fn):
    return functools.wraps(fn)(lambda *args, **kwargs: fn(*args, **kwargs))


def in_one_block(gate, bank):
    gated = gate(obs.choose(reads_get)(bank))
    with obs.tool("bank"):
        gated("get"), gated("pay")


def with_a_read_through_itself(gate, bank):
    def checks_for(command):
        return reads_get(command) or obs.check("a", read=lambda: gated("get"), expect=1)

    gated = gate(obs.choose(checks_for)(bank))
    obs.tool(gated)("pay")


def with_two_choices(gate, bank):
    obs.tool(gate(obs.choose(reads_get)(obs.READ_ONLY(bank))))("pay")


def above_a_check(gate, bank):
    checked = obs.check("a", read=lambda: 0, expect=1)(bank)
    obs.tool(gate(obs.READ_ONLY(plain(checked))))("pay")


def reads_get(command):
    return obs.READ_ONLY if command == "get" else None


@pytest.mark.parametrize(
    "pay", [in_one_block, with_a_read_through_itself, with_two_choices, above_a_check]
)
def test_a_write_never_passes_as_read_only(pay, summary, tmp_path):
    gate = obs.Gate(guards=[obs.no_blind_retry], store=obs.Store(tmp_path / "agent.db"))

    def bank(command):
        if command == "pay":
            raise TimeoutError

    with pytest.raises(TimeoutError):
        pay(gate, bank)
    assert "agent_obs.read_only" not in summary.one("execute_tool").attributes
    with pytest.raises(obs.Denied):
        pay(gate, bank)


@pytest.mark.parametrize("expect", [lambda code: obs.has(value=code), lambda code: code])
def test_an_ignored_argument_does_not_show_through_the_check_made_from_it(expect, transparent):
    state = {"value": "old"}

    @obs.tool(ignore=["code"])
    @obs.choose(lambda code: obs.check("code", read=lambda: state, expect=expect(code)))
    def store(code):
        state["value"] = "wrong"

    with obs.agent("support"):
        store("S3CRET-VALUE")
        [verdict] = obs.verdicts()
    assert verdict.status == "not_observed"
    assert b"S3CRET" not in str(verdict).encode() + transparent.wire
