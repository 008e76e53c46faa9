"""States that can be read only once, or not compared at all; and how often `read` is called."""

import asyncio
import io
import itertools
import sqlite3
from contextlib import closing
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import otel_agent_obs as obs
from tests.support import internals


def status(read, expect, act=lambda: None, **options):
    with obs.check("state", read=read, expect=expect, **options) as check:
        act()
    return check.verdict.status


@pytest.fixture
def db():
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table t as select 1 as x")
        yield db


@pytest.fixture(params=["cursor", "one cursor", "glob", "filter", "file"])
def source(request, db, tmp_path):
    """A `read` that gives an iterator, and an action that adds an item to it."""
    items, log, cursor = [1], tmp_path / "log", db.cursor()
    log.write_text("one\n")
    insert = lambda: db.execute("insert into t values (2)")  # noqa: E731
    return {
        "cursor": (lambda: db.execute("select * from t"), insert),
        "one cursor": (lambda: cursor.execute("select * from t"), insert),
        "glob": (lambda: tmp_path.glob("*"), (tmp_path / "new").touch),
        "filter": (lambda: filter(None, items), lambda: items.append(2)),
        "file": (lambda: log.open(), lambda: log.write_text("one\ntwo\n")),
    }[request.param]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("expect", [obs.adds(), lambda now, before: len(list(now)) > len(before)])
def test_an_iterator_is_judged_by_what_it_holds(source, expect):
    read, add = source
    assert [status(read, expect), status(read, expect, add)] == ["needs_evidence", "observed"]


def test_a_predicate_gets_the_cursor_itself_unused(db):
    update = lambda: db.execute("update t set x = 2")  # noqa: E731
    read = lambda: db.execute("select x from t")  # noqa: E731
    assert status(read, lambda cursor: cursor.fetchone() == (2,), update) == "observed"
    assert obs.observe("t", read=read, expect=[(2,)]).status == "observed"


def test_the_hosts_one_iterator_reaches_a_predicate_whole(db):
    items, cursor = iter([1, 2]), db.execute("select x from t")
    assert status(lambda: items, lambda now: list(now) == [1, 2], baseline=False) == "observed"
    assert status(lambda: cursor, lambda now: not now.fetchone(), baseline=False) != "observed"


@pytest.mark.parametrize("expect", [[], lambda now: not list(now)])
def test_used_up_does_not_pass_for_emptied(expect):
    items = iter([1, 2])
    assert status(lambda: items, expect) == "needs_evidence"


def test_the_position_in_the_hosts_file_is_kept(tmp_path):
    with (tmp_path / "log").open("w+") as log:
        log.write("one\n")
        log.seek(0)
        assert status(lambda: log, ["one\n", "two\n"]) == "needs_evidence"
        assert status(lambda: log, lambda now: now.read() == "") == "needs_evidence"
        assert log.read() == "one\n"


def test_a_buffer_is_all_that_it_holds():
    out = io.StringIO()
    grew = lambda now, before: now.getvalue() == before.getvalue() + "a"  # noqa: E731
    assert status(lambda: out, grew, lambda: out.write("a")) == "observed"


def test_an_async_iterator_is_judged_by_what_it_holds():
    items = [1]

    async def stream():
        for item in items:
            yield item

    async def add():
        async with obs.check("items", read=lambda: stream(), expect=obs.adds()) as check:
            items.append(2)
        return check.verdict.status

    assert asyncio.run(add()) == "observed"


@pytest.mark.parametrize("baseline", [True, False])
def test_an_endless_iterator_is_given_up_at_the_limit(baseline, caplog):
    assert (
        status(lambda: itertools.count(), lambda now: list(now), baseline=baseline)
        == "needs_evidence"
    )
    assert "a count gave more than 250,000 items" in caplog.text


def test_an_iterator_within_a_state_is_left_alone_and_earns_nothing(caplog):
    ticks = itertools.count()
    read = lambda: {"rows": iter([1]), "at": next(ticks), "ids": ids}  # noqa: E731
    ids = itertools.count()
    grew = lambda now, before: len(list(now["rows"])) > len(list(before["rows"]))  # noqa: E731
    assert status(read, grew) == "needs_evidence"
    assert "a list_iterator in the state cannot be copied or compared; have read" in caplog.text
    assert next(ids) == 0


def test_what_cannot_be_compared_earns_nothing_by_comparison(caplog):
    handles = []

    def read():
        handles.append(sqlite3.connect(":memory:"))
        return handles[-1]

    assert status(read, lambda now, before: now != before) == "needs_evidence"
    assert "a Connection in the state" in caplog.text
    for handle in handles:
        handle.close()


def test_a_predicate_that_turns_true_needs_no_comparison(db):
    emptied = lambda db: db.execute("select * from t").fetchone() is None  # noqa: E731
    assert status(lambda: db, emptied, lambda: db.execute("delete from t")) == "observed"


def test_a_field_beside_a_connection_is_still_compared(db):
    repository = SimpleNamespace(db=db, n=0)
    grew = lambda now, before: now.n == before.n + 1  # noqa: E731
    assert status(lambda: repository, grew, lambda: setattr(repository, "n", 1)) == "observed"


def test_an_object_of_a_c_type_is_compared_by_what_it_holds():
    tree = ElementTree.fromstring("<cart/>")
    add = lambda: ElementTree.SubElement(tree, "item")  # noqa: E731
    assert status(lambda: tree, lambda now, before: len(now) > len(before), add) == "observed"


def test_an_entity_that_equals_its_old_self_has_changed_all_the_same():
    class User(SimpleNamespace):
        def __eq__(self, other):
            return self.id == other.id

    other, states = User(id=2, name="Bob"), iter("ab")
    rename = lambda: setattr(other, "name", "Ann")  # noqa: E731
    assert status(states.__next__, "b", rename, unchanged=lambda: other) == "not_observed"


@pytest.mark.parametrize(
    ("options", "pauses"),
    [
        ({"wait": 2}, [0.05, 0.1] + [0.2] * 9 + [0.05]),
        ({"wait": 0.2}, [0.05] * 4),
        ({"wait": 2, "interval": 0.25}, [0.25] * 8),
    ],
)
def test_the_default_pauses_grow_to_a_tenth_of_the_wait(options, pauses, monkeypatch):
    slept = internals.record_pauses_between_reads(monkeypatch)
    status(lambda: 0, 1, **options)
    assert [pause for pause in slept if pause > 1e-9] == pytest.approx(pauses)
