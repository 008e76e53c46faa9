"""Checks against a real database."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from opentelemetry.trace import StatusCode

import otel_agent_obs as obs
from tests.support.recording import Recording

KNOWN = {"paid", "pending", "refunded"}
UNKNOWN_EFFECT = ("blocked", "effect_unknown_requires_stop_or_escalation")
OBSERVED = ("observed", "expected_state_observed")
NOT_ADVANCED = ("needs_evidence", "snapshot_not_advanced")
NOT_OBSERVED = ("not_observed", "expected_state_not_observed")


class Shop:
    """`later` holds writes that land just before the read of that number."""

    def __init__(self, path):
        self.path, self.reads, self.later = path, 0, {}
        self.sql("create table orders (id text, status text, refunds int)")
        self.sql("insert into orders values ('o1', 'paid', 0)")

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.path)) as db, db:
            return db.execute(statement, values).fetchone()

    def set(self, status):
        self.sql("update orders set status = ?", status)

    def add_refund(self):
        self.sql("update orders set refunds = refunds + 1")

    def column(self, name, order_id):
        self.reads += 1
        self.later.pop(self.reads, lambda: None)()
        return self.sql(f"select {name} from orders where id = ?", order_id)[0]

    def status(self, order_id):
        return self.column("status", order_id)

    def refunds(self, order_id):
        return self.column("refunds", order_id)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop.db")


@pytest.fixture(params=["function", "coroutine", "block", "async block"])
def checked(request, shop):
    """Runs an action under a check, in each of its four forms, and gives the verdict."""

    def run(action, raises=None, **options):
        options = {"read": shop.status, "expect": "refunded", "known": KNOWN, **options}
        in_block = {**options, "read": lambda: options["read"]("o1")}

        def block():
            with obs.check("status", interval=0.001, **in_block):
                action()

        async def async_block():
            async with obs.check("status", interval=0.001, **in_block):
                action()

        async def coroutine(order_id):
            action()

        check = obs.check("status", interval=0.001, **options)
        forms = {
            "function": lambda: check(lambda order_id: action())("o1"),
            "coroutine": lambda: asyncio.run(check(coroutine)("o1")),
            "block": block,
            "async block": lambda: asyncio.run(async_block()),
        }
        with obs.agent("support"):
            if raises:
                with pytest.raises(raises):
                    forms[request.param]()
            else:
                forms[request.param]()
            verdicts = obs.verdicts()
        assert len(verdicts) <= 1
        return verdicts[0] if verdicts else None

    return run


def of(verdict):
    return verdict.status, verdict.reason


def lose_reply(write):
    def action():
        write()
        raise TimeoutError

    return action


def test_a_clean_write_is_observed(shop, checked):
    verdict = checked(lambda: shop.set("refunded"), wait=60)
    assert of(verdict) == OBSERVED
    assert (verdict.observed_state, shop.reads) == ("refunded", 2)


def test_a_dropped_write_needs_evidence(checked):
    verdict = checked(lambda: "ok", wait=0.01)
    assert of(verdict) == NOT_ADVANCED
    assert not verdict.already_met
    assert "did not change" in str(verdict)


def test_a_write_left_pending_is_not_observed(shop, checked):
    assert of(checked(lambda: shop.set("pending"))) == NOT_OBSERVED


def test_a_state_that_nobody_listed_blocks_at_once(shop, checked):
    verdict = checked(lambda: shop.set("on_fire"), wait=60)
    assert of(verdict) == ("blocked", "unrecognized_observed_state")
    assert shop.reads == 2


def test_a_late_write_is_waited_for_and_the_action_runs_once(shop, checked):
    calls = []
    shop.later = {3: lambda: shop.set("pending"), 6: lambda: shop.set("refunded")}
    assert of(checked(lambda: calls.append(1), wait=60)) == OBSERVED
    assert (shop.reads, calls) == (6, [1])


def test_a_doubled_write_is_caught_against_the_baseline(shop, checked):
    def twice():
        shop.add_refund()
        shop.add_refund()

    counted = {"read": shop.refunds, "expect": lambda n, before: n == before + 1, "known": None}
    assert of(checked(twice, **counted)) == NOT_OBSERVED
    assert of(checked(shop.add_refund, **counted)) == OBSERVED
    shop.later = {shop.reads + 4: shop.add_refund}
    assert of(checked(shop.add_refund, hold=60, **counted)) == NOT_OBSERVED


def test_hold_catches_a_reversed_write(shop, checked):
    shop.later = {4: lambda: shop.set("paid")}
    assert of(checked(lambda: shop.set("refunded"), hold=60)) == NOT_ADVANCED


def test_a_state_that_holds_is_observed(shop, checked):
    assert of(checked(lambda: shop.set("refunded"), hold=0.2)) == OBSERVED
    assert shop.reads > 2


def test_an_old_success_does_not_vouch_for_this_action(shop, checked):
    shop.set("refunded")
    verdict = checked(lambda: "ok")
    assert of(verdict) == NOT_ADVANCED
    assert verdict.already_met
    assert "already" in str(verdict)
    assert of(checked(lambda: "ok", baseline=False)) == OBSERVED


def test_an_old_success_stays_one_when_the_state_moves_within_expect(shop, checked):
    shop.set("pending")
    verdict = checked(lambda: shop.set("refunded"), expect=lambda status: status != "paid")
    assert of(verdict) == NOT_ADVANCED
    assert verdict.already_met


def test_a_lost_reply_blocks_without_another_read(shop, checked):
    verdict = checked(lose_reply(lambda: shop.set("refunded")), raises=TimeoutError)
    assert of(verdict) == UNKNOWN_EFFECT
    assert shop.reads == 1


def test_reconcile_finds_the_write_whose_reply_was_lost(shop, checked):
    shop.later = {3: lambda: shop.set("refunded")}
    verdict = checked(lose_reply(lambda: None), raises=TimeoutError, reconcile=True, wait=60)
    assert of(verdict) == OBSERVED


def test_reconcile_that_finds_nothing_still_blocks(checked):
    verdict = checked(lose_reply(lambda: None), raises=TimeoutError, reconcile=True)
    assert of(verdict) == UNKNOWN_EFFECT


def test_an_exception_without_effect_gets_one_read(shop, checked):
    verdict = checked(lose_reply(lambda: None), raises=TimeoutError, no_effect=OSError, wait=60)
    assert of(verdict) == NOT_ADVANCED
    assert shop.reads == 2


def test_a_pause_gives_no_verdict(checked):
    recording = Recording(pauses=[TimeoutError])
    assert checked(lose_reply(lambda: None), raises=TimeoutError) is None
    assert recording.names == ["invoke_agent support"]


def test_a_read_that_raises_gives_missing_fields(shop, checked):
    verdict = checked(lambda: shop.sql("drop table orders"))
    assert of(verdict) == ("needs_evidence", "snapshot_fields_missing")
    assert "state" in verdict.missing_fields


def test_a_predicate_that_raises_gives_missing_fields(checked):
    assert checked(lambda: None, expect=lambda status: 1 / 0).reason == "snapshot_fields_missing"


@pytest.mark.parametrize("expect", ["refunded", lambda status, before: status > before])
def test_without_its_baseline_the_action_runs_and_is_unconfirmed(shop, checked, expect):
    shop.later = {1: lambda: 1 / 0}
    verdict = checked(lambda: shop.set("refunded"), expect=expect)
    assert of(verdict) == ("needs_evidence", "snapshot_not_confirmed")
    assert shop.status("o1") == "refunded"


def test_otherwise_can_raise(checked):
    assert of(checked(lambda: "ok", otherwise="raise", raises=obs.Unverified)) == NOT_ADVANCED


def test_otherwise_can_answer_in_place_of_the_result(shop):
    @obs.check("status", read=shop.status, expect="refunded", otherwise=lambda r, v: f"{r}? {v}")
    def refund(order_id, really):
        if really:
            shop.set("refunded")
        return "ok"

    assert refund("o1", False).startswith("ok? The state of status/o1 (paid) did not change")
    assert refund("o1", True) == "ok"


@pytest.mark.parametrize("during", ["action", "reading back"])
def test_cancellation_leaves_the_effect_unknown(shop, during):
    @obs.check("status", read=shop.status, expect="refunded", wait=60)
    async def refund(order_id):
        await asyncio.sleep(60 if during == "action" else 0)

    @obs.agent
    async def support():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(refund("o1"), 0.05)
        return obs.verdicts()

    assert [of(verdict) for verdict in asyncio.run(support())] == [UNKNOWN_EFFECT]


def test_locate_finds_what_the_action_created(shop, summary):
    @obs.check(
        "created",
        read=shop.status,
        expect="paid",
        target="order/{order_id}",
        locate=lambda result: {"order_id": result["id"]},
    )
    def create():
        shop.sql("insert into orders values ('o2', 'paid', 0)")
        return {"id": "o2"}

    with obs.agent("support"):
        create()
        (verdict,) = obs.verdicts()
    assert (verdict.status, verdict.target) == ("observed", "order/o2")
    assert summary.one("created").attributes["agent_obs.baseline"] is False


def test_read_and_expect_are_filled_by_name():
    seen = []

    def read(self, correlation_id, amount, region="eu"):
        seen.append((bool(correlation_id), amount, region))
        return self.balance

    class Account:
        balance = 10

        @obs.check(
            "balance", read=read, expect=lambda amount, before, *, fee: amount == before - fee
        )
        def charge(self, amount, fee=2):
            self.balance -= fee

    with obs.agent("bank"):
        Account().charge(5)
        assert [(v.status, v.target) for v in obs.verdicts()] == [("observed", "balance/5")]
    assert seen == [(True, 5, "eu")] * 2


def test_an_async_read_is_awaited_and_so_is_a_lambda_of_one(shop):
    async def status():
        return shop.status("o1")

    async def main():
        async with obs.check("status", read=lambda: status(), expect="refunded") as check:
            shop.set("refunded")
        return check.verdict, await obs.aobserve("end", read=status, expect="refunded")

    assert [verdict.status for verdict in asyncio.run(main())] == ["observed"] * 2


def test_an_awaitable_never_passes_for_true(shop):
    async def yes(_):
        return True

    verdict = obs.observe("end", read=lambda: shop.status("o1"), expect=lambda s: yes(s))
    assert verdict.reason == "snapshot_fields_missing"


def test_a_coroutine_under_a_plain_decorator_is_checked_after_it_ran(shop, summary):
    async def write():
        shop.set("refunded")

    @obs.tool
    @obs.check("status", read=shop.status, expect="refunded")
    def refund(order_id):
        return write()

    asyncio.run(refund("o1"))
    assert summary.parent(summary.one("✓ observed")).name == "execute_tool refund"


def test_verdicts_come_from_all_of_a_runs_threads_and_sub_agents_and_no_other_run():
    barrier = threading.Barrier(2)

    @obs.agent
    def helper(state):
        obs.observe("inner", read=lambda: state, expect=1)

    @obs.agent
    def run(state):
        with ThreadPoolExecutor() as pool:
            pool.submit(obs.bind(helper), state).result()
        barrier.wait(30)
        return [verdict.status for verdict in obs.verdicts()]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [1, 2])) == [["observed"], ["not_observed"]]
    assert obs.verdicts() == []


def test_a_check_runs_when_its_span_is_not_sampled(monkeypatch, checked):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    recording = Recording()
    assert of(checked(lambda: "ok")) == NOT_ADVANCED
    assert recording.spans == []


def test_the_span_names_the_verdict_and_carries_the_evidence(shop, summary):
    @obs.tool
    @obs.check("status", read=shop.status, expect="refunded", known=KNOWN, target="o/{order_id}")
    def refund(order_id):
        shop.set("pending")

    with obs.agent("support", conversation_id="c1"):
        refund("o1")
    span = summary.one("✗ not_observed status")
    found = span.attributes
    assert not [key for key in found if key.startswith("gen_ai.")]
    assert span.status.status_code is StatusCode.UNSET
    assert found["agent_obs.check"] == "status"
    assert found["agent_obs.baseline"] is True
    assert found["agent_obs.snapshot.state"] == "pending"
    assert found["agent_obs.action.expected_state"] == "refunded"
    assert found["agent_obs.contract.known_states"] == ("paid", "pending", "refunded")
    assert found["agent_obs.snapshot.target"] == found["agent_obs.action.target"]
    assert found["agent_obs.snapshot.target"].startswith("sha256:")
    call = summary.parent(span)
    assert call.attributes["agent_obs.verdict"] == "not_observed"
    assert call.attributes["agent_obs.outcome"] == "ok"


@pytest.mark.parametrize(
    ("error_on", "errors"),
    [((), ["⊘"]), (["needs_evidence"], ["?", "⊘"])],
    ids=["default", "wider"],
)
def test_only_blocked_is_an_error_unless_widened(error_on, errors):
    recording = Recording(error_on=error_on)
    obs.observe("a", read=lambda: 1, expect=2)
    obs.observe("b", read=lambda: 1 / 0, expect=2)
    obs.observe("c", read=lambda: 1, expect=2, known=[2])
    assert [s.name[0] for s in recording.spans if not s.status.is_ok] == errors


def verdicts_of(call):
    with obs.agent("run"):
        call()
        return [of(verdict) for verdict in obs.verdicts()]


def test_expect_sees_an_argument_as_it_was_passed():
    row = {"status": "paid"}
    applied = lambda row, changes: changes.items() <= row.items()  # noqa: E731

    @obs.check("row", read=lambda: row, expect=applied)
    def update(changes):
        changes.popitem()

    assert verdicts_of(lambda: update({"status": "refunded"})) == [NOT_ADVANCED]


@pytest.mark.parametrize(
    ("expect", "fix"),
    [
        (lambda status: status, "lambda state, status: state == status"),
        (lambda state, status: (letter in status for letter in state), "all()"),
    ],
)
def test_a_predicate_that_is_true_by_mistake_confirms_nothing(shop, caplog, expect, fix):
    check = obs.check("status", read=shop.status, expect=expect, baseline=False)
    set_status = check(lambda order_id, status: "ok")
    found = verdicts_of(lambda: [set_status("o1", "shipped") for _ in range(2)])
    assert found == [("needs_evidence", "snapshot_fields_missing")] * 2
    assert [fix in record.getMessage() for record in caplog.records] == [True]


def test_a_read_that_raises_is_logged_without_its_text(caplog):
    obs.observe("stock", read=lambda: {}["CANARY"], expect=1)
    assert "'stock'" in caplog.text
    assert "KeyError" in caplog.text
    assert "CANARY" not in caplog.text


def test_a_lambda_that_hides_an_async_read_from_a_sync_tool_is_explained(caplog):
    async def fetch(order_id):
        return "paid"

    obs.check("order", read=lambda: fetch("o1"), expect="paid")(lambda: "ok")()
    assert "make the decorated function async" in caplog.text


def test_a_call_whose_arguments_do_not_fit_has_no_verdict():
    async def coroutine(order_id):
        pass

    def call():
        check = obs.check("status", read=lambda: 1, expect=2)
        with pytest.raises(TypeError, match="'id'"):
            check(lambda order_id: None)(id="o1")
        with pytest.raises(TypeError, match="'id'"):
            asyncio.run(check(coroutine)(id="o1"))
        with pytest.raises(TypeError, match="operand"):
            check(lambda order_id: 1 + order_id)("o1")

    assert verdicts_of(call) == [UNKNOWN_EFFECT]
