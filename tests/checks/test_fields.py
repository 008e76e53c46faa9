"""`has` and `adds`: what they match, and what a verdict says of a field that does not."""

import asyncio
import enum
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import PurePosixPath
from types import SimpleNamespace
from uuid import UUID

import pydantic
import pytest

import otel_agent_obs as obs
from otel_agent_obs.typing import Mismatch


class Plan(enum.Enum):
    PRO = "pro"


class Address(pydantic.BaseModel):
    city: str


@dataclass
class Account:
    cents: int

    @property
    def euros(self):
        return self.cents / 100


def verdict_of(call, *args, **kwargs):
    with obs.agent("run"):
        call(*args, **kwargs)
        [verdict] = obs.verdicts()
    return verdict


def seen(state, **fields):
    return obs.observe("state", read=lambda: state, expect=obs.has(**fields))


@pytest.mark.parametrize(
    ("expected", "read", "matches"),
    [
        (5, 5.0, True),
        (19.99, Decimal("19.990"), True),
        (19.99, Decimal("19.98"), False),
        (True, 1, True),
        (float("nan"), float("nan"), True),
        (5, "5", False),
        (None, "", False),
        ("pro", Plan.PRO, True),
        ("2026-03-01", date(2026, 3, 1), True),
        ("2026-03-02", date(2026, 3, 1), False),
        (str(UUID(int=7)), UUID(int=7), True),
        ({"city": "Oslo"}, {"city": "Oslo", "zip": "0150"}, True),
        ({"city": "Oslo"}, Address(city="Oslo"), True),
        ({"city": "Oslo", "zip": None}, {"city": "Oslo"}, False),
        (Address(city="Oslo"), {"city": "Oslo", "id": 1}, True),
        ({}, None, False),
        ({}, [], False),
        ({}, {}, True),
        ({}, {"admin": True}, False),
        ({}, Address(city="Oslo"), False),
        ({"roles": {}}, {"roles": {"admin": True}}, False),
        ([], None, False),
        ("2026-03-01T09:00:00Z", "2026-03-01T09:00:00+00:00", True),
        ("2026-03-01T09:00Z", "2026-03-01 10:00+01:00", True),
        ("2026-03-01T09:00Z", "2026-03-01T09:00+01:00", False),
        ("2026-03-01T09:00Z", "2026-03-01T09:00", False),
        ("2026-03-01-01", "2026-03-01-0100", False),
        (2, {"id": 2, "title": "May"}, True),
        (2, {"id": 3, "open": 2}, False),
        (2, SimpleNamespace(id=2), True),
        (True, {"id": 1}, False),
        (None, {"id": None}, False),
        ("ann", {"id": 1, "login": "ann"}, False),
        (str(UUID(int=7)), {"id": UUID(int=7)}, True),
        ([1, 2], [{"id": 1}, {"id": 2}], True),
        ([1, 2], [{"id": 1}, {"id": 3}], False),
        ([{"sku": 1}, {"sku": 2}], ({"sku": 1, "n": 1}, {"sku": 2, "n": 1}), True),
        ([1, 2], [2, 1], False),
        ([1, 2], [1, 2, 2], False),
        ([1, 2], {2, 1}, True),
        (["a"], "a", False),
        ([], {}, False),
        (pytest.approx(0.3), 0.1 + 0.2, True),
    ],
)
def test_how_a_field_matches(expected, read, matches):
    assert seen({"x": read}, x=expected).status == ("observed" if matches else "not_observed")


def test_a_field_is_a_key_or_an_attribute():
    assert seen(Account(250), cents=250, euros=2.5).status == "observed"
    assert seen(SimpleNamespace(a=None), a=None).status == "observed"


@pytest.mark.parametrize("state", [{}, None, Account(1), "text"])
def test_a_missing_field_is_a_mismatch_even_beside_none(state):
    verdict = seen(state, note=None)
    assert verdict.mismatches == (Mismatch("note", None, "<missing>"),)
    assert str(verdict).endswith("note is missing, expected null.")


@pytest.mark.parametrize("state", [("pro",), [{"plan": "pro"}]])
def test_a_state_that_is_no_record_raises_no_false_alarm(state, caplog):
    assert seen(state, plan="pro").status == "needs_evidence"
    assert "have read return one dict" in caplog.text


def test_a_wrong_field_is_named_in_the_verdict_and_its_span(transparent):
    account = {"plan": "basic", "seats": 1, "note": "private"}

    @obs.tool
    @obs.check("account", read=lambda: account, expect=obs.has("plan", "seats"))
    def change(plan, seats):
        account["seats"] = seats

    verdict = verdict_of(change, "pro", 3)
    assert (verdict.status, verdict.tool, verdict.final) == ("not_observed", "change", True)
    assert str(verdict) == (
        'The state of account is not the expected one. plan: expected "pro", read "basic".'
    )
    attributes = transparent.one("not_observed").attributes
    assert attributes["agent_obs.mismatched_fields"] == ("plan",)
    assert json.loads(attributes["agent_obs.mismatches"]) == [
        {"field": "plan", "expected": "pro", "read": "basic"}
    ]
    assert json.loads(attributes["agent_obs.previous.state"])["seats"] == 1


def test_a_summary_has_the_name_from_the_code_and_nothing_from_the_data(summary):
    seen({"owners": {"ann@example.com": "admin"}}, owners={"ann@example.com": "viewer"})
    assert summary.one().attributes["agent_obs.mismatched_fields"] == ("owners",)
    assert not any(word in summary.wire for word in (b"ann@", b"admin", b"viewer"))


def test_the_sentence_stays_short_and_shows_where_long_values_differ():
    fields = {f"field_{n}": "x" * 5000 + "left" for n in range(40)}
    verdict = seen(dict.fromkeys(fields, "x" * 5000 + "right"), **fields)
    assert len(verdict.mismatches) == 40
    assert len(str(verdict)) < 450
    assert all(word in str(verdict) for word in ("xleft", "xright", " more."))


def test_the_sentence_has_only_the_expected_keys_of_a_mapping():
    verdict = seen({"to": {"city": "Rome", "zip": 1, "ssn": "x"}}, to={"city": "Oslo", "zip": 1})
    assert str(verdict).endswith('to: expected {"city":"Oslo"}, read {"city":"Rome"}.')


def test_the_sentence_shows_what_was_not_cleared_and_only_the_id_of_a_record():
    verdict = seen({"roles": {"admin": True}, "team": {"id": 3, "budget": 9}}, roles={}, team=2)
    assert str(verdict).endswith(
        'roles: expected {}, read {"admin":true}; team: expected 2, read {"id":3}.'
    )


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ({"name": "Ann"}, "observed"),
        ({"name": "Ann", "phone": None}, "not_observed"),
        ({}, "needs_evidence"),
    ],
)
def test_only_an_argument_that_was_left_out_is_skipped(arguments, status, gated):
    user = {"name": "", "phone": "555"}

    @obs.check("user", read=lambda: user, expect=obs.has("name", "phone"))
    def update(name=None, phone=None):
        user["name"] = name or "changed"

    assert verdict_of(gated(obs.Gate())(update), **arguments).status == status


def test_an_argument_counts_as_it_was_passed():
    saved = {"tags": ["old"], "address": None}

    @obs.check("user", read=lambda: saved, expect=obs.has("tags", "address"))
    def update(tags, address):
        tags.pop()
        address.city = address.city[:2]
        saved.update(tags=tags, address=address)

    verdict = verdict_of(update, ["a", "b"], Address(city="Oslo"))
    assert [found.field for found in verdict.mismatches] == ["tags", "address"]


@pytest.mark.parametrize(
    ("times", "status"), [(0, "needs_evidence"), (1, "observed"), (2, "not_observed")]
)
def test_a_function_takes_arguments_and_the_state_before(times, status):
    account = Account(1000)
    less = obs.has(cents=lambda before, amount: before.cents - amount)

    @obs.check("balance", read=lambda: account, expect=less)
    def charge(amount):
        account.cents -= times * amount

    assert verdict_of(charge, 300).status == status


def test_a_name_may_come_from_locate():
    @obs.check(
        "ticket",
        read=lambda number: {"number": number, "title": "Late"},
        expect=obs.has("number", "title"),
        locate=lambda result: result,
    )
    def create(title, located):
        return located

    assert verdict_of(create, "Late", {"number": 7}).status == "observed"


def test_a_name_that_locate_does_not_fill_is_not_skipped(caplog):
    @obs.check("ticket", read=lambda: {"title": "a"}, expect=obs.has("title", "typo"), locate=dict)
    def create(title):
        return {}

    assert verdict_of(create, "a").status == "needs_evidence"
    assert "'typo'" in caplog.text


@pytest.mark.parametrize(
    ("mistake", "text"),
    [
        (lambda: {"expect": obs.has()}, "at least one field"),
        (lambda: {"expect": obs.has({"plan": 1})}, "values by keyword"),
        (lambda: {"expect": obs.has("plan", plan=1)}, "both as a name and as a keyword"),
        (lambda: {"expect": obs.has(plan=asyncio.sleep)}, "plain ones"),
        (lambda: {"expect": obs.has(to=obs.has(city="Oslo"))}, "give has a dict"),
        (lambda: {"expect": obs.has("tier")}, r"'tier'.* may name: plan.*has\(tier=\.\.\.\)"),
        (lambda: {"expect": obs.has(plan=lambda state: 1)}, "'state', which nothing fills"),
        (lambda: {"expect": obs.has(n=lambda before: 1), "baseline": False}, "no baseline"),
        (lambda: {"expect": obs.adds("plan"), "locate": dict}, "no baseline"),
    ],
)
def test_a_mistake_raises_at_decoration_and_names_the_fix(mistake, text):
    with pytest.raises(TypeError, match=text):
        obs.check("account", read=lambda: 1, **mistake())(lambda plan: None)


def test_one_expectation_serves_functions_with_different_parameters():
    state, expect = {"n": 0}, obs.has(n=lambda n=1: n)
    first = obs.check("n", read=lambda: state, expect=expect)(lambda n: state.update(n=n))
    second = obs.check("n", read=lambda: state, expect=expect)(lambda: state.update(n=1))
    assert [verdict_of(first, 5).status, verdict_of(second).status] == ["observed"] * 2


@pytest.mark.parametrize(
    ("written", "status", "mismatches"),
    [
        (["ann"], "observed", []),
        (["bob", "ann"], "observed", []),
        ([], "needs_evidence", [("new matching items", 1, 0)]),
        (["ann", "ann"], "not_observed", [("new matching items", 1, 2)]),
        (["anne"], "not_observed", [("name", "ann", "anne")]),
        (["bob", "cy"], "not_observed", [("new matching items", 1, 0)]),
    ],
)
def test_adds_wants_exactly_one_more_matching_item(written, status, mismatches):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table users as select 'ann' as name")

        @obs.check("users", read=lambda: db.execute("select * from users"), expect=obs.adds("name"))
        def create(name):
            db.executemany("insert into users values (?)", zip(written))

        verdict = verdict_of(create, "ann")
    assert verdict.status == status
    assert verdict.mismatches == tuple(Mismatch(*found) for found in mismatches)


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        (None, ["a"], "observed"),
        ({"k": 1}, {"k": 1, "l": 1}, "observed"),
        ({"items": [1, 2], "total": 2}, {"items": [1, 2, 3], "total": 3}, "observed"),
        ({1}, {1, 2, 3}, "not_observed"),
        ("a", "ab", "needs_evidence"),
        (0, 1, "needs_evidence"),
    ],
)
def test_adds_with_no_field_counts_the_items_of_a_collection(before, after, status):
    with obs.check("items", read=iter([before, after]).__next__, expect=obs.adds()) as check:
        pass
    assert check.verdict.status == status


@pytest.mark.parametrize("after", [[("ann",)], {"sent": [], "failed": [{"to": "ann"}]}])
def test_adds_does_not_guess_where_items_have_no_names(after, caplog):
    with obs.check("sent", read=iter([[], after]).__next__, expect=obs.adds(to="ann")) as check:
        pass
    assert check.verdict.status == "needs_evidence"
    assert "a list of records" in caplog.text


def test_an_expectation_from_a_predicate_does_not_pass_for_true():
    verdict = obs.observe("n", read=lambda: {"n": 1}, expect=lambda state: obs.has(n=2))
    assert verdict.status == "needs_evidence"


def test_a_predicate_is_shown_by_its_source_beside_the_state_before(transparent):
    states = iter([{"n": 1}, {"n": 3}])
    with obs.check("count", read=states.__next__, expect=lambda s: s["n"] == 2, wait=0) as check:
        pass
    attributes = transparent.one().attributes
    assert attributes["agent_obs.action.expected_state"] == '<predicate lambda s: s["n"] == 2>'
    assert attributes["agent_obs.previous.state"] == '{"n":1}'
    assert str(check.verdict) == "The state of count is not the expected one."


@pytest.mark.parametrize(
    ("page", "status"),
    [
        (lambda items: {"data": {"items": items}}, "observed"),
        (lambda items: {"data": items, "errors": []}, "observed"),
        (lambda items: {"tickets": items, "total": 0}, "needs_evidence"),
        (lambda items: {"tickets": items * 2} if items else {}, "needs_evidence"),
    ],
)
def test_adds_counts_the_items_of_a_page_and_never_its_keys(page, status):
    items = []
    with obs.check("page", read=lambda: page(items), expect=obs.adds()) as check:
        items.append({"id": 1})
    assert check.verdict.status == status


@pytest.mark.parametrize("value", [Decimal("19.90"), PurePosixPath("a/b")])
def test_text_matches_the_value_that_json_spells_so(value):
    assert seen({"field": value}, field=str(value)).status == "observed"
    assert seen({"field": value}, field="other").status == "not_observed"


def test_adds_finds_fields_in_the_only_list_of_a_page():
    page = {"tickets": [], "total": 0}
    with obs.check("page", read=lambda: page, expect=obs.adds(id=1)) as check:
        page["tickets"].append({"id": 1})
    assert check.verdict.status == "observed"
