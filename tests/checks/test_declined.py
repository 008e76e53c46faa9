"""`declined=` and `unchanged=`: an honest no, and a write that did more than it should."""

import collections
import contextlib
import json

import pytest

import otel_agent_obs as obs


def says_no(result):
    return result.startswith("Error")


def reading(*states):
    """Gives each state in turn, raising those that are exceptions, and the last from then on."""
    left = list(states)

    def read():
        state = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(state, Exception):
            raise state
        return state

    return read


def refuse(how):
    if how == "raises":
        raise PermissionError("not allowed")
    return "Error: not allowed"


def reasons(read, how="returns", **options):
    declined = PermissionError if how == "raises" else says_no
    tool = obs.check("order", read=read, expect="refunded", declined=declined, **options)(refuse)
    with obs.agent("run"), contextlib.ExitStack() as stack:
        if how == "raises":
            stack.enter_context(pytest.raises(PermissionError))
        stack.callback(lambda: found.extend(v.reason for v in obs.verdicts()))
        found = []
        assert obs.tool("refund")(tool)(how) == "Error: not allowed"
    return found


@pytest.mark.parametrize("how", ["returns", "raises"])
def test_an_honest_no_is_a_finding_and_its_answer_goes_on(how, summary):
    assert reasons(reading("paid"), how, otherwise="raise") == []
    attributes = summary.one("declined order").attributes
    assert attributes["agent_obs.finding"] == "declined"
    assert "agent_obs.verdict" not in attributes
    run = summary.one("invoke_agent").attributes
    assert run["agent_obs.verdicts.declined"] == 1
    assert not run.get("agent_obs.verdicts.unchecked")


@pytest.mark.parametrize("how", ["returns", "raises"])
@pytest.mark.parametrize(
    ("states", "options", "reason"),
    [
        (["paid", "refunded"], {}, "declined_but_changed"),
        (
            ["paid", "paid", "paid", "pending"],
            {"wait": 60, "interval": 1e-4},
            "declined_but_changed",
        ),
        (["paid", OSError()], {}, "snapshot_fields_missing"),
        ([OSError(), "paid"], {}, "snapshot_not_confirmed"),
        ([{"rows": iter([])}], {}, "snapshot_not_confirmed"),
    ],
)
def test_a_no_that_the_state_does_not_bear_out(how, states, options, reason):
    assert reasons(reading(*states), how, **options) == [reason]


def test_a_no_that_changed_something_else_is_blocked():
    assert reasons(reading("paid"), unchanged=reading(1, 2)) == ["declined_but_changed"]


@pytest.mark.parametrize("options", [{"baseline": False}, {"locate": lambda result: 1 / 0}])
def test_with_no_baseline_the_tool_is_taken_at_its_word(options):
    assert reasons(reading(OSError()), **options) == []


def test_a_rule_that_raises_is_logged_and_the_result_judged_as_usual(caplog):
    check = obs.check("order", read=reading(0, 1), expect=1, declined=says_no, otherwise="raise")
    assert check(lambda: {"ok": True})() == {"ok": True}
    assert "declined= raised: AttributeError" in caplog.text


def test_a_block_declines_by_an_exception():
    check = obs.check("order", read=reading("paid"), expect="refunded", declined=[PermissionError])
    with pytest.raises(PermissionError), check:
        refuse("raises")
    assert check.verdict is None


@pytest.mark.parametrize(
    "options",
    [{"declined": "Error"}, {"declined": dict}, {"declined": lambda: 1}, {"unchanged": [1]}],
)
def test_a_mistake_is_refused(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        obs.check("order", read=lambda: 1, expect=1, **options)


@pytest.fixture
def gate(tmp_path):
    store = obs.Store(tmp_path / "store.db")
    yield obs.Gate(guards=[obs.no_blind_retry], store=store, remember_for=0)
    store.close()


def may_repeat(tool, *args):
    with contextlib.suppress(PermissionError, TimeoutError, obs.Unverified):
        tool(*args)
    try:
        with contextlib.suppress(PermissionError, TimeoutError, obs.Unverified):
            tool(*args)
    except obs.Denied:
        return False
    return True


@pytest.mark.parametrize("how", ["returns", "raises"])
@pytest.mark.parametrize(("ledger", "settled"), [([0], True), ([0, 5], False)])
def test_a_gate_settles_a_no_unless_another_check_saw_a_change(gate, how, ledger, settled):
    declined = PermissionError if how == "raises" else says_no
    tool = obs.check("order", read=reading("paid"), expect="refunded", declined=declined)(refuse)
    tool = obs.check("ledger", read=reading(*ledger), expect=1, no_effect=PermissionError)(tool)
    assert may_repeat(gate(tool), how) is settled


def test_the_no_of_one_step_does_not_settle_a_call_that_then_failed(gate):
    step = obs.check("order", read=reading("paid"), expect="refunded", declined=says_no)(refuse)

    @gate
    def refund():
        step("returns")
        raise TimeoutError

    assert not may_repeat(refund)


def test_the_no_of_one_step_does_not_settle_another_that_timed_out(gate):
    step = obs.check("order", read=reading("paid"), expect="refunded", declined=says_no)(refuse)

    @gate
    def refund():
        with contextlib.suppress(TimeoutError), obs.check("payout", read=reading(0), expect=1):
            raise TimeoutError
        return step("returns")

    assert not may_repeat(refund)


def test_a_second_check_that_does_not_know_the_exception_leaves_the_no_standing(gate):
    tool = obs.check("order", read=reading(0), expect=1, declined=PermissionError)(refuse)
    assert may_repeat(gate(obs.check("ledger", read=reading(0), expect=1)(tool)), "raises")


@pytest.mark.parametrize("baseline", [True, False])
def test_the_log_names_the_cure_for_a_harmless_repeat(gate, baseline, caplog):
    lamp = {"colour": None}

    @gate
    @obs.check("lamp", read=lambda: lamp, expect=obs.has("colour"), baseline=baseline)
    def paint(colour):
        lamp["colour"] = colour

    with pytest.raises(obs.Denied) if baseline else contextlib.nullcontext():
        for colour in "AABA":
            paint(colour)
    assert caplog.text.count("baseline=False") == baseline


@pytest.mark.parametrize(
    ("others", "reason"),
    [
        ([{"o2": "paid"}], "expected_state_observed"),
        ([{"o2": "paid"}, {"o2": "refunded"}], "unexpected_change"),
        ([OSError(), {}], "snapshot_not_confirmed"),
        ([{}, OSError()], "snapshot_not_confirmed"),
        ([{"rows": iter([])}], "snapshot_not_confirmed"),
    ],
)
@pytest.mark.parametrize("baseline", [True, False])
def test_a_right_write_must_leave_the_rest_alone(others, reason, baseline):
    read = reading("paid", "refunded") if baseline else reading("refunded")
    rest = reading(*others)
    with obs.check(
        "order", read=read, expect="refunded", unchanged=rest, baseline=baseline
    ) as check:
        pass
    assert check.verdict.reason == reason


def test_the_transparent_view_shows_what_else_changed(transparent):
    orders = {name: {"status": "paid", "token": "hush-" + name} for name in ("o1", "o2")}

    @obs.check(
        "order",
        read=lambda order_id: orders[order_id],
        expect=obs.has(status="refunded"),
        unchanged=lambda order_id: {k: v for k, v in orders.items() if k != order_id},
    )
    def refund(order_id):
        for order in orders.values():
            order.update(status="refunded", token="hush-new")

    refund("o1")
    delta = json.loads(transparent.one("not_observed").attributes["agent_obs.state.delta"])
    assert delta["o2"]["status"] == {"before": "paid", "after": "refunded"}
    assert b"hush" not in transparent.wire


@pytest.mark.parametrize(("taken", "reasons"), [(0, []), (1, ["declined_but_changed"])])
def test_looking_up_a_key_of_a_defaultdict_is_no_change(taken, reasons):
    stock = collections.defaultdict(lambda: collections.defaultdict(int))

    @obs.check(
        "stock", read=lambda: stock, expect=lambda s: s["oslo"]["pen"] > 0, declined=lambda r: r
    )
    def take():
        stock["bergen"]["ink"] -= taken
        return "no"

    with obs.agent("run"):
        take()
        assert [verdict.reason for verdict in obs.verdicts()] == reasons
