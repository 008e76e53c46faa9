import asyncio
import contextlib

import pytest
import trio
import trio.testing

import otel_agent_obs as obs
from tests.support.recording import Recording
from tests.support.stores import connect, is_postgres, refuse_inserts

TRANSITIONS = {"gather": ["query"], "query": ["query", "report"]}


def incident(**options):
    return obs.StateMachine("incident", TRANSITIONS, "gather", **options)


def visit(machine, *states):
    for state in states:
        with machine.enter(state):
            pass


def facts(span):
    prefix = "agent_obs.machine."
    return {k.removeprefix(prefix): v for k, v in span.attributes.items() if k.startswith(prefix)}


def test_each_visit_is_a_span_with_from_to_and_count(summary):
    machine = incident()
    assert (machine.state, machine.visits, machine.next) == ("gather", {}, ("query",))
    visit(machine, "gather", "query")
    with machine.enter("query"), obs.tool("sql"):
        assert (machine.state, machine.visits["query"], machine.visits["report"]) == ("query", 2, 0)
    assert [facts(span) for span in summary.all("enter")] == [
        {"name": "incident", "from": "gather", "to": "gather", "visit": 1},
        {"name": "incident", "from": "gather", "to": "query", "visit": 1},
        {"name": "incident", "from": "query", "to": "query", "visit": 2},
    ]
    assert summary.parent(summary.one("sql")).name == "enter query"


@pytest.mark.parametrize(("detail", "shown"), [("summary", None), ("transparent", "PRIVATE")])
def test_the_reason_is_content_and_the_data_is_never_exported(detail, shown):
    recording, machine = Recording(detail=detail), incident()
    with machine.enter("query", reason="PRIVATE"):
        machine.data["rows"] = "CANARY"
    assert facts(recording.one()).get("reason") == shown
    assert b"CANARY" not in recording.wire


def test_an_undeclared_transition_is_flagged(summary):
    machine = incident()
    visit(machine, "report")
    assert (machine.state, machine.next) == ("report", ())
    assert facts(summary.one("enter report"))["undeclared"] is True


def test_a_strict_machine_refuses_it_and_stays(summary):
    machine = incident(strict=True)
    visit(machine, "gather")
    for state in "report", "gather":
        with pytest.raises(ValueError, match="may go to: query"):
            visit(machine, state)
    assert (machine.state, machine.visits) == ("gather", {"gather": 1})
    assert summary.names == ["enter gather", "denied enter report", "denied enter gather"]


def test_a_limit_leaves_the_machine_where_it_was_and_opens_its_fallback(summary):
    machine = incident(limits={"query": (3, "cache"), "cache": (1, "ask_human")}, strict=True)
    visit(machine, "query", "query")
    with pytest.raises(ValueError, match="may not go"):
        visit(machine, "cache")
    visit(machine, "query")
    with pytest.raises(obs.LimitReached, match="limit of 3") as caught:
        visit(machine, "query")
    assert (machine.state, machine.visits) == ("query", {"query": 3})
    assert facts(summary.one("denied enter query"))["fallback"] == caught.value.fallback == "cache"
    visit(machine, "cache")


def test_a_fallback_may_fall_back():
    limits = {"a": (1, "b"), "b": (1, "person")}
    machine = obs.StateMachine("m", {"a": ["a"], "b": ["a"]}, "a", limits=limits, strict=True)
    visit(machine, "a", "b")
    for state in "ab":
        with pytest.raises(obs.LimitReached):
            visit(machine, state)
    visit(machine, "person")
    assert machine.state == "person"


def test_a_visit_that_raises_counts_and_keeps_its_data(summary, store):
    machine = incident(store=store, key="1")
    with contextlib.suppress(OSError), machine.enter("query"):
        machine.data["tried"] = "replica"
        raise OSError
    assert summary.one().attributes["error.type"] == "OSError"
    again = incident(store=store, key="1")
    assert (again.state, again.visits, again.data) == ("query", {"query": 1}, {"tried": "replica"})
    assert incident(store=store, key="2").visits == {}


def test_a_paused_visit_may_be_made_again_even_if_strict(store):
    machine = incident(store=store, key="1", strict=True)
    with pytest.raises(obs.ApprovalPending), machine.enter("gather"):
        raise obs.ApprovalPending("id", {}, None)
    again = incident(store=store, key="1", strict=True)
    assert machine.next == again.next == ("gather", "query")
    visit(again, "gather")
    assert again.next == ("query",)


def test_of_two_machines_with_one_key_only_the_first_to_move_goes_on(store):
    first, second = incident(store=store, key="1"), incident(store=store, key="1")
    visit(first, "query")
    with pytest.raises(RuntimeError, match="has moved on"):
        visit(second, "query")
    assert second.visits == {}


def test_a_visit_that_cannot_be_saved_does_not_begin(summary, store, url):
    machine = incident(store=store, key="1")
    refuse_inserts(url, "agent_obs_checkpoints")
    with pytest.raises(RuntimeError, match="store"), machine.enter("query"):
        pytest.fail("the visit began")
    assert (machine.state, machine.visits) == ("gather", {})
    assert summary.one().attributes["agent_obs.outcome"] == "error"


@pytest.mark.parametrize("value", [(1, 2), {1: 2}, {1}, float("nan"), b"x"])
def test_data_that_would_come_back_changed_is_refused(summary, tmp_path, value):
    store = obs.Store(tmp_path / "store.db")
    machine = incident(store=store, key="1")
    machine.data["kept"] = "删除 \ud800 \0"
    with pytest.raises(TypeError, match=r"data\['rows'\]"), machine.enter("query"):
        machine.data["rows"] = value
    assert incident(store=store, key="1").data == {"kept": "删除 \ud800 \0"}
    assert summary.one().attributes["error.type"] == "TypeError"


@pytest.mark.parametrize("cancelled", [False, True])
def test_an_async_visit_saves_off_the_event_loop(summary, store, url, cancelled):
    machine = incident(store=store, key="1")

    async def work():
        async with machine.enter("gather"), obs.tool("sql"):
            machine.data["rows"] = 1

    async def main():
        with connect(url) as blocker:
            blocker.execute(
                "BEGIN; LOCK agent_obs_checkpoints" if is_postgres(url) else "BEGIN IMMEDIATE"
            )
            task = asyncio.create_task(work())
            await asyncio.sleep(0.1)
            assert not task.done()
            if cancelled:
                task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    saved = incident(store=store, key="1")
    assert (saved.visits, saved.next, saved.data) == (machine.visits, machine.next, machine.data)
    if cancelled:
        assert summary.one().attributes["agent_obs.outcome"] == "cancelled"
    else:
        assert saved.data == {"rows": 1}
        assert summary.parent(summary.one("sql")).name == "enter gather"


@pytest.mark.parametrize("cancelled", ["never", "while it begins", "inside"])
def test_a_visit_under_trio_is_saved_however_it_ends(store, url, cancelled):
    machine = incident(store=store, key="1")

    async def work(scope):
        with scope:
            async with machine.enter("gather"):
                machine.data["rows"] = 1
                if cancelled == "inside":
                    scope.cancel()
                await trio.sleep(0)

    async def main():
        scope = trio.CancelScope()
        async with trio.open_nursery() as nursery:
            with connect(url) as blocker:
                blocker.execute(
                    "BEGIN; LOCK agent_obs_checkpoints" if is_postgres(url) else "BEGIN IMMEDIATE"
                )
                nursery.start_soon(work, scope)
                await trio.testing.wait_all_tasks_blocked()
                if cancelled == "while it begins":
                    scope.cancel()
                    await trio.testing.wait_all_tasks_blocked()

    trio.run(main)
    saved = incident(store=store, key="1")
    assert (saved.visits, saved.next, saved.data) == (machine.visits, machine.next, machine.data)
    assert saved.next == (("query",) if cancelled == "never" else ("gather", "query"))
    assert saved.data == ({} if cancelled == "while it begins" else {"rows": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transitions": {"gather": "query"}}, "list of states"),
        ({"initial": "gahter"}, "not among"),
        ({"limits": {"qurey": (3, "person")}}, "'qurey'"),
        ({"limits": {"query": 3}}, "number of visits"),
        ({"limits": {"query": (0, "person")}}, "number of visits"),
        ({"limits": {"query": (True, "person")}}, "number of visits"),
        ({"limits": 3}, "limits maps"),
        ({"initial": ["gather"]}, "initial must be"),
        ({"strict": "no"}, "True or False"),
        ({"key": "1"}, "need both"),
    ],
)
def test_misuse_is_refused_at_once(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        obs.StateMachine("m", **{"transitions": TRANSITIONS, "initial": "gather", **options})
