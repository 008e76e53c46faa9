"""What `read` may return."""

import gc
import json
import sqlite3
import threading
import tracemalloc
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import MappingProxyType

import pydantic
import pytest

import otel_agent_obs as obs


@dataclass
class Record:
    status: str


class Model(pydantic.BaseModel):
    status: str


class Plain:
    def __init__(self, status):
        self.status = status


class Slotted:
    __slots__ = ("_status",)

    def __init__(self, status):
        self._status = status


def row(status):
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    found = db.execute("select ? as status", [status]).fetchone()
    db.close()
    return found


def cyclic(status):
    node = Plain(status)
    node.me = node
    return node


KINDS = {
    "row": row,
    "rows": lambda status: [row(status)],
    "decimal": lambda status: Decimal(len(status)),
    "dataclass": Record,
    "pydantic": lambda status: Model(status=status),
    "plain": Plain,
    "slots": Slotted,
    "nested": lambda status: {"order": Record(Plain(status))},
    "cyclic": cyclic,
    "blank": {"paid": "x", "pending": None, "refunded": ""}.get,
    "nan": {"paid": float("nan"), "pending": 1.0, "refunded": None}.get,
}


def verdict_after(states, **options):
    with obs.check("state", read=iter(states).__next__, **options) as check:
        pass
    return check.verdict


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_any_value_is_a_state(kind, transparent):
    statuses = [
        verdict_after([kind("paid"), kind(now)], expect=kind("refunded")).status
        for now in ("paid", "pending", "refunded")
    ]
    assert statuses == ["needs_evidence", "not_observed", "observed"]
    assert len(transparent.spans) == 3


@pytest.mark.parametrize("expect", [("refunded",), {"status": "refunded"}])
def test_a_row_equals_its_tuple_and_its_dict(expect):
    assert verdict_after([row("paid"), row("refunded")], expect=expect).status == "observed"


@pytest.mark.parametrize(("state", "expect"), [("1", 1), (None, "null"), (object(), object())])
def test_states_that_only_print_alike_differ(state, expect):
    assert obs.observe("state", read=lambda: state, expect=expect).status == "not_observed"


def test_a_live_object_is_compared_with_a_copy_of_itself():
    cart = Plain([row("a")])
    cart.lock = threading.Lock()
    grew = lambda now, before: len(now.status) == len(before.status) + 1  # noqa: E731
    with obs.check("cart", read=lambda: cart, expect=grew) as check:
        cart.status.append(row("b"))
    assert check.verdict.status == "observed"


def test_a_predicate_may_raise_on_a_row_that_is_not_there_yet():
    verdict = verdict_after([None, row("paid")], expect=lambda found: found["status"] == "paid")
    assert verdict.status == "observed"


def test_a_change_in_a_masked_field_still_counts(transparent):
    states = [{"password": "old-one"}, {"password": "new-one"}]
    with obs.tool("rotate", display={"password": "hide"}):
        assert verdict_after(states, expect=lambda s, before: s != before).status == "observed"
    assert b"-one" not in transparent.wire


def snapshots(after):
    states = iter([{"state": "paid", "fingerprint": "v1"}, after])

    def read(correlation_id):
        fields = {
            "observed_at": datetime.now(UTC),
            "source": "api",
            "correlation_id": correlation_id,
            "target": "order/1",
            "state": "refunded",
            "evidence_status": "observed",
            "freshness": "fresh",
            "fingerprint": "v2",
        }
        return obs.Snapshot(**{**fields, **next(states)})

    return read


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ({}, "expected_state_observed"),
        ({"fingerprint": None}, "snapshot_fields_missing"),
        ({"state": ""}, "snapshot_fields_missing"),
        ({"correlation_id": "other"}, "correlation_mismatch"),
        ({"target": "order/2"}, "target_mismatch"),
        ({"evidence_status": "inferred"}, "snapshot_not_confirmed"),
        ({"observed_at": datetime.now(UTC) - timedelta(seconds=1)}, "snapshot_not_fresh"),
        ({"observed_at": datetime.now() - timedelta(seconds=1)}, "snapshot_not_fresh"),
        ({"effect_status": "unknown"}, "effect_unknown_requires_stop_or_escalation"),
        ({"state": "paid", "fingerprint": "v1"}, "snapshot_not_advanced"),
        ({"state": "paid"}, "expected_state_not_observed"),
    ],
)
def test_a_snapshot_is_judged_as_it_is_given(after, reason, summary):
    with obs.check("order", read=snapshots(after), expect="refunded", target="order/1") as check:
        pass
    assert check.verdict.reason == reason == summary.one().attributes["agent_obs.reason"]
    assert b"order/" not in summary.wire


@pytest.mark.parametrize(
    "doubt", [{"state": None}, {"evidence_status": "inferred"}, {"target": "order/2"}]
)
def test_a_baseline_that_is_no_evidence_leaves_the_result_unconfirmed(doubt):
    good, reads = snapshots({}), []

    def read(correlation_id):
        reads.append(good(correlation_id))
        return replace(reads[-1], **doubt) if len(reads) == 1 else reads[-1]

    with obs.check("order", read=read, expect="refunded", target="order/1") as check:
        pass
    assert check.verdict.reason == "snapshot_not_confirmed"


def test_an_unchanged_state_has_not_advanced_whatever_the_predicate_did_before():
    answers = iter([lambda: 1 / 0, lambda: True])
    verdict = verdict_after(["done", "done"], expect=lambda state: next(answers)())
    assert verdict.reason == "snapshot_not_advanced"


@pytest.mark.parametrize("view", [dict.keys, dict.values, dict.items, MappingProxyType])
def test_a_view_of_a_mapping_is_copied_too(view):
    table = {"a": 1}
    grew = lambda now, before: len(now) == len(before) + 1  # noqa: E731
    with obs.check("table", read=lambda: view(table), expect=grew) as check:
        table["b"] = 2
    assert check.verdict.status == "observed"


def test_copying_a_baseline_runs_no_finaliser():
    closed = []

    class Repository(Plain):
        def __del__(self):
            closed.append(self.status)

    holder = Plain(Repository("paid"))
    statuses = []
    for status in "paid", "refunded":
        changed = lambda now, before: now.status.status != before.status.status  # noqa: E731
        with obs.check("repository", read=lambda: holder, expect=changed) as check:
            holder.status.status = status
        statuses.append(check.verdict.status)
    gc.collect()
    assert (statuses, closed) == (["needs_evidence", "observed"], [])


def test_a_graph_of_objects_is_compared_without_following_every_path(summary):
    nodes = [Plain(None) for _ in range(30)]
    for node in nodes:
        node.status = list(nodes)
    verdict = verdict_after([nodes, nodes], expect=lambda graph: False)
    assert verdict.reason == "snapshot_not_advanced"


@pytest.mark.parametrize("expect", [obs.reflects(), obs.adds("title"), obs.adds(title="other")])
def test_a_long_list_takes_a_bounded_multiple_of_its_size_in_memory(expect):
    rows = [{"id": n, "title": f"ticket {n}"} for n in range(3000)]

    @obs.check("tickets", read=lambda: rows, expect=expect)
    def add(title):
        rows.append({"id": -1, "title": title, "password": "x"})
        rows.reverse()

    assert peak_memory(lambda: add(f"new {len(rows)}")) < 20 * len(json.dumps(rows))


def peak_memory(call):
    """The least of three, since imports, coverage and other threads also allocate now and then."""
    peaks = []
    for _ in range(3):
        tracemalloc.start()
        try:
            call()
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)


def tickets(count=3000):
    return [{"id": n, "title": f"ticket {n}"} for n in range(count)]


def mismatch_of(expect, held, asked, **options):
    """The first mismatch of a call that leaves a record's `items` as they were."""
    record = {"items": held, "version": 1}
    check = obs.check("record", read=lambda: record, expect=expect)
    with obs.agent("run"):
        obs.tool("save", **options)(check(lambda items: record.update(version=2)))(asked)
        return obs.verdicts()[0].mismatches[0]


WORDS = {f"tag {n}" for n in range(3000)}


@pytest.mark.parametrize(
    ("expect", "held", "asked"),
    [
        (obs.reflects(), WORDS, ["new"]),
        (obs.reflects(), WORDS, {*WORDS, "new"}),
        (obs.reflects(), tickets(), tickets(3001)),
        (obs.has("items"), tickets(), tickets(3001)),
        (obs.has("items"), dict(enumerate(tickets())), {"new": {}}),
    ],
    ids=["a set", "two sets", "a list argument", "a whole list", "a mapping by id"],
)
def test_a_large_mismatch_takes_a_bounded_multiple_of_the_state(summary, expect, held, asked):
    peak = peak_memory(lambda: mismatch_of(expect, held, asked))
    assert peak < 20 * len(json.dumps(held, default=list))
    assert len(repr(mismatch_of(expect, held, asked))) < 1000


@pytest.mark.parametrize(
    ("held", "asked", "expected", "read"),
    [
        (tickets(), tickets(3001), ["…", {"id": 3000, "title": "ticket 3000"}], ["…"]),
        ([*range(999), 7], [*range(999), 8], ["…", 8], ["…", 7]),
        ({*WORDS, "old"}, {*WORDS, "new"}, ["new", "…"], ["old", "…"]),
        ({"a": tickets(), "b": 1}, {"a": tickets(), "b": 2}, {"b": 2}, {"b": 1}),
        ([[*range(999), 7]], [[*range(999), 8]], [["…", 8]], [["…", 7]]),
        (None, [*range(999)], [*range(10), "…"], None),
    ],
)
def test_a_large_mismatch_keeps_only_where_the_two_part(held, asked, expected, read):
    mismatch = mismatch_of(obs.has("items"), held, asked)
    assert (mismatch.expected, mismatch.read) == (expected, read)


@pytest.mark.parametrize("path", ["pin", "items.*.pin", "items.2999.pin"])
def test_masks_cover_what_is_kept_of_a_large_mismatch(path):
    held, asked = ([*tickets(2999), {"pin": pin}] for pin in (17, 42))
    shown = repr(mismatch_of(obs.has("items"), held, asked, display={path: "mask"}))
    assert "***" in shown
    assert not any(map(str.isdigit, shown))


def test_a_class_is_a_state_and_not_a_predicate():
    assert obs.observe("state", read=lambda: Record, expect=Plain).status == "not_observed"
    assert obs.observe("state", read=lambda: Plain, expect=Plain).status == "observed"


def test_a_run_keeps_only_its_latest_large_states():
    with obs.agent("run"):
        for state in ["paid", *([["row"]] * 100)]:
            obs.observe("state", read=lambda state=state: state, expect=None)
        states = [verdict.observed_state for verdict in obs.verdicts()]
    assert states == ["paid", *[None] * 68, *[["row"]] * 32]


@pytest.mark.parametrize("part", [lambda: float("nan"), lambda: lambda: 0], ids=["NaN", "closure"])
def test_a_part_that_never_equals_itself_is_no_change(part):
    changed = obs.check("row", read=lambda: {"score": part()}, expect=lambda s, before: s != before)
    with changed:
        pass
    assert changed.verdict.reason == "snapshot_not_advanced"
