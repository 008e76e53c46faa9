"""`reflects`: quick to raise an alarm on sound evidence, and slow to give a ✓."""

import enum
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import BaseModel, SecretStr

import otel_agent_obs as obs
from tests.support.reflecting import conclude, outcome


class Plan(enum.Enum):
    BASIC = "basic"
    PRO = "pro"


@dataclass
class Paid:
    pass


@dataclass
class Refunded:
    pass


class Address(BaseModel):
    city: str


SAME = [
    ("pro", Plan.PRO),
    (5, 5.0),
    ("19.90", 19.9),
    (19.99, Decimal("19.99")),
    (7, "7"),
    (True, 1),
    (0, 0),
    (float("nan"), float("nan")),
    ("", ""),
    ("2024-05-19 12:00", "2024-05-19T12:00:00"),
    ("2024-05-19T14:00+02:00", datetime(2024, 5, 19, 12, tzinfo=UTC)),
    ("2024-05-19", date(2024, 5, 19)),
    (str(UUID(int=1)), UUID(int=1)),
    (("a", 1), ["a", "1"]),
    (["b", "a"], {"a", "b"}),
    ({"city": "Oslo"}, {"city": "Oslo", "zip": "0150"}),
    (Address(city="Oslo"), {"city": "Oslo"}),
    (2, {"id": 2, "title": "May"}),
    (["1", "2"], [{"id": 1}, {"id": 2}]),
]
DIFFERENT = [
    ("pro", "basic"),
    ("pro", Plan.BASIC),
    ("pro", "proud"),
    ("McKay", "mcKay"),
    ("pro", ""),
    ("pro", None),
    ("02134", "2134"),
    ("1.0", "1"),
    (5, -5),
    (2**70, 2**70 + 1),
    (1_000_000.01, 1_000_000.02),
    (False, True),
    ("2024-05-19 12:00", "2024-05-19T13:00:00"),
    ("2024-05-19T12:00Z", "2024-05-19T12:00+02:00"),
    ("2024-05-19 12:00", "2024-05-21T12:00Z"),
    (["a", "b"], ["a", "c", "d"]),
    (["a"], []),
    (2, {"id": 3, "open": 2}),
    ("bob", {"id": 1, "login": "ann"}),
    ([1, 2], [{"id": 1}]),
    ({"city": "Oslo"}, {"city": "Bergen"}),
    ([{"sku": "A", "count": 2}], [{"sku": "A", "count": 1}]),
]
UNCLEAR = [
    ("02134", 2134),
    (1, "high"),
    (0.3, 0.1 + 0.2),
    ("Ann@example.com ", "ann@example.com"),
    ("2024-05-19 12:00", "2024-05-19T12:00Z"),
    ("2024-05-19", "2024-05-19T09:00"),
    ("ann", {"login": "ann"}),
    ("ann", {"id": 1, "login": "ann"}),
    (2, {"id": 1002, "number": 2}),
    ([1, 2], [{"id": 2}, {"id": 1}]),
    (["a"], {"a": 1}),
    (["a"], ["a", "b"]),
    (["a"], ["a", "a"]),
    (["a", "b"], ["b", "a"]),
    (["bug"], [{"name": "bug"}]),
    ({"city": "Oslo"}, {"town": "Oslo"}),
    ({}, {"city": "Oslo"}),
    ([], None),
    ([{"id": n} for n in range(400)], [{"id": -n} for n in range(1, 400)]),
    (Paid(), Refunded()),
    (SecretStr("one"), SecretStr("other")),
    (SecretStr("one"), "<SecretStr>"),
]


@pytest.mark.parametrize(
    ("argument", "field", "expected"),
    [
        *((*pair, "observed") for pair in SAME),
        *((*pair, "not_observed") for pair in DIFFERENT),
        *((*pair, "changed") for pair in UNCLEAR),
    ],
)
def test_a_field_is_compared_with_the_argument_of_its_name(argument, field, expected):
    assert outcome({}, {"value": field}, {"value": argument}) == expected


@pytest.mark.parametrize(
    ("old", "argument", "new", "expected"),
    [
        ("one", "two", "onetwo", "changed"),
        ("one\n", "two", "one\n[May 19] two.\n", "changed"),
        ("one", "two", "two\none", "changed"),
        ("one", "two", "one three", "not_observed"),
        ("one", "two", "one twofold", "not_observed"),
        (10, 3, 13, "changed"),
        (10, 3, 7, "changed"),
        (10, 3, 12, "not_observed"),
        (["a", "b"], ["a"], ["b"], "changed"),
        (["a", "b"], ["c"], ["b"], "not_observed"),
        ("ann", "ann", None, "changed"),
        ("bob", "ann", None, "not_observed"),
    ],
)
def test_an_argument_that_was_added_or_taken_away_is_no_alarm(old, argument, new, expected):
    assert outcome({"value": old}, {"value": new}, {"value": argument}) == expected


ROW, OTHER = {"id": 1, "plan": "basic"}, {"id": 2, "plan": "basic"}
PRO = {"plan": "pro"}

STATES = {
    "unchanged": (ROW, ROW, PRO, "needs_evidence"),
    "unchanged, and as asked": (PRO, PRO, PRO, "already_met"),
    "unchanged, with no arguments": (PRO, PRO, {}, "needs_evidence"),
    "only a clock moved": (ROW, ROW | {"at": 2}, PRO, "not_observed"),
    "only a clock moved, and as asked": (PRO, PRO | {"at": 2}, PRO, "already_met"),
    "a new case was lost": (PRO, PRO | {"at": 2}, {"plan": "Pro"}, "not_observed"),
    "a new order was lost": ({"n": [1, 2]}, {"n": [1, 2], "at": 2}, {"n": [2, 1]}, "not_observed"),
    "tidied, beside a write": (PRO, PRO | {"n": 2}, {"plan": "Pro", "n": 2}, "changed"),
    "no arguments": (ROW, PRO, {}, "changed"),
    "only None": (ROW, PRO, {"plan": None}, "changed"),
    "None beside a value": (ROW, ROW | PRO, PRO | {"id": None}, "observed"),
    "one is not there": (ROW, PRO, PRO | {"note": "x"}, "changed"),
    "one is not there, one differs": (PRO, ROW, PRO | {"note": "x"}, "not_observed"),
    "nested": ({"account": ROW}, {"account": PRO}, PRO, "observed"),
    "found twice": ({"a": ROW, "b": ROW}, {"a": ROW, "b": PRO}, PRO, "changed"),
    "another spelling": ({}, {"firstName": "Ann"}, {"first_name": "Ann"}, "observed"),
    "a bare value": ("basic", "pro", PRO, "changed"),
    "gone": (PRO, None, PRO, "changed"),
    "created": (None, PRO, PRO, "observed"),
    "a new item": ([ROW], [ROW, PRO], PRO, "observed"),
    "a new item like an old one": ([PRO], [PRO, PRO], PRO, "observed"),
    "a new item, in another order": ([ROW, OTHER], [OTHER, PRO, ROW], PRO, "observed"),
    "a doubled item": ([ROW], [ROW, PRO, PRO], PRO, "changed"),
    "a new item, and the rest lost": ([ROW, OTHER], [PRO], PRO, "changed"),
    "a wrong item beside an old right one": ([PRO], [PRO, ROW], PRO, "not_observed"),
    "the right item": ([ROW, OTHER], [ROW | PRO, OTHER], ROW | PRO, "observed"),
    "the wrong item": ([ROW, OTHER], [ROW, OTHER | PRO], ROW | PRO, "not_observed"),
    "an item that nothing names": ([ROW, OTHER], [ROW, OTHER | PRO], PRO, "changed"),
    "the only item": ([ROW], [ROW | PRO], PRO, "observed"),
    "an item that was as asked": ([ROW, OTHER], [ROW, OTHER], OTHER, "already_met"),
    "a like item, and no new one": ([PRO], [PRO], PRO, "needs_evidence"),
    "a full page": ([ROW, OTHER], [OTHER, PRO | {"id": 3}], PRO, "observed"),
    "under some id": ({"A-1": {}, "A-2": {}}, {"A-1": {}, "A-2": PRO}, PRO, "changed"),
    "under an id like a value": ({1: {}, 2: {}}, {1: {"n": 1}, 2: {}}, {"n": 1}, "changed"),
    "under its id": ({1: {}, 2: {}}, {1: ROW | PRO, 2: {}}, ROW | PRO, "observed"),
    "under a new id": ({"A-1": {}}, {"A-1": {}, "A-2": PRO}, PRO, "observed"),
    "an item's clock": ([PRO], [PRO | {"at": 2}], PRO, "already_met"),
    "split over two items": ([], [{"a": 1}, {"b": 2}], {"a": 1, "b": 2}, "changed"),
    "a removed item": ([ROW, OTHER], [OTHER | {"position": 0}], {"id": 1}, "changed"),
    "a mapping's entries": (ROW, ROW | PRO, {"body": PRO}, "observed"),
    "a lost entry": (ROW, ROW | {"n": 1}, {"body": PRO | {"n": 1}}, "not_observed"),
    "entries as JSON text": (ROW, ROW | {"at": 2}, {"body": '{"plan": "pro"}'}, "not_observed"),
    "entries in entries": (ROW, ROW | PRO, {"body": {"account": PRO}}, "observed"),
    "entries, in an envelope": ({}, {"ok": 1, "data": PRO}, {"body": PRO}, "observed"),
    "entries, in a new item": ([ROW], [ROW, PRO], {"body": PRO}, "observed"),
    "entries, in another part": (ROW, {"id": 1, "old": PRO}, {"new": PRO}, "changed"),
    "an entry that is not there": (ROW, PRO, {"body": PRO | {"note": "x"}}, "changed"),
    "an entry that was not cleared": (ROW, ROW | PRO, {"body": PRO | {"id": None}}, "changed"),
    "None beside an entry": (ROW, PRO, {"body": PRO | {"note": None}}, "observed"),
    "entries that were there": (PRO, PRO | {"at": 2}, {"body": PRO}, "already_met"),
    "entries that disagree": (ROW, PRO, {"where": {"plan": "basic"}, **PRO}, "changed"),
    "a field for the mapping": ({}, {"body": {}, **PRO}, {"body": PRO}, "changed"),
    "no entries": (ROW, PRO, {"body": {}, **PRO}, "changed"),
    "a list in an item": (
        [{"lines": [ROW]}],
        [{"lines": [ROW, PRO]}],
        PRO,
        "observed",
    ),
}


@pytest.mark.parametrize(("before", "after", "arguments", "expected"), STATES.values(), ids=STATES)
def test_where_arguments_are_looked_for(before, after, arguments, expected):
    assert outcome(before, after, arguments) == expected


@pytest.mark.parametrize(
    ("before", "after", "taken", "expected"),
    [
        (ROW, {"path": "/home/a"} | PRO, {"path": "a"}, "observed"),
        ([], [{"id": 9} | PRO], {"id": 1}, "observed"),
        ([ROW, OTHER], [ROW, OTHER | PRO], {"id": 1}, "changed"),
        ([], [{"name": "Annabel"} | PRO], {"name": "Ann"}, "changed"),
        ([], [{"title": "Lunch?"} | PRO], {"title": "Lunch"}, "not_observed"),
        ([], [{"title": "Lunch"} | PRO], {"title": "Lunch"}, "observed"),
    ],
)
def test_an_argument_of_the_read_counts_only_against_a_listed_item(before, after, taken, expected):
    assert outcome(before, after, PRO | taken, taken=taken) == expected


def test_a_mismatch_says_what_differed():
    verdict = conclude(ROW, ROW | {"seats": 5}, {"plan": "pro", "seats": 5})
    assert [(m.field, m.expected, m.read) for m in verdict.mismatches] == [("plan", "pro", "basic")]
    assert 'plan: expected "pro", read "basic"' in str(verdict)


def test_a_finding_names_what_could_not_be_compared():
    finding = conclude(ROW, PRO | {"tags": "a"}, PRO | {"note": "x", "tags": ["a"]})
    assert finding.uncompared == ("note", "tags")


@pytest.mark.parametrize(
    ("state", "display"),
    [
        ({"credentials": {"pin_code": 12}}, None),
        ({"card": {"pin_code": 12}}, {"card": "mask"}),
        ({"pinCode": 12}, {"pinCode": "mask"}),
    ],
)
def test_a_field_stays_masked_by_the_keys_that_lead_to_it(state, display):
    verdict = conclude({}, state, {"pin_code": 34}, display=display)
    assert [(m.field, m.expected, m.read) for m in verdict.mismatches] == [
        ("pin_code", "***", "***")
    ]


@pytest.mark.parametrize("display", [{"body": "mask"}, {"body.plan": "mask"}])
def test_an_entry_is_masked_as_its_argument_is(display):
    verdict = conclude({}, ROW, {"body": PRO}, display=display)
    assert [(m.field, m.expected, m.read) for m in verdict.mismatches] == [("plan", "***", "***")]


def test_a_summary_names_the_argument_since_its_keys_may_be_data(summary):
    verdict = conclude({}, {"annabel": "viewer"}, {"roles": {"annabel": "admin"}})
    finding = conclude({}, {"at": 2}, {"roles": {"annabel": "admin"}})
    assert (verdict.mismatches[0].field, finding.uncompared) == ("annabel", ("roles",))
    assert summary.one("not_observed").attributes["agent_obs.mismatched_fields"] == ("roles",)
    assert b"annabel" not in summary.wire


def test_arguments_count_as_they_were_passed():
    @dataclass
    class Post:
        tags: list

        @obs.check("post", read=lambda self: self, expect=obs.reflects(), ignore=["client"])
        def retag(self, tags, client, notify=True):
            tags.pop()
            self.tags = tags

    with obs.agent("editor"):
        Post([]).retag(["a", "b"], client=object())
        [mismatch] = obs.verdicts()[0].mismatches
    assert (mismatch.expected, mismatch.read) == (["a", "b"], ["a"])


@pytest.mark.parametrize("without", [{"baseline": False}, {"locate": lambda result: {}}])
def test_it_needs_a_baseline(without):
    with pytest.raises(TypeError, match="baseline"):
        obs.check("account", read=dict, expect=obs.reflects(), **without)(lambda plan: None)
