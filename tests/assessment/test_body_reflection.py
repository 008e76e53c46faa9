"""How the fields of a request's body are compared with the resource that a server shows."""

import pytest

from otel_agent_obs._assessment.reflection import body_reflection


def outcome(body, resource):
    found = body_reflection(None, resource, body)
    return "shown" if found.shows_all else "differs" if found.mismatches else "unclear"


@pytest.mark.parametrize(
    ("sent", "stored", "expected"),
    [
        ("2026-03-01T09:00:00Z", "2026-03-01T09:00:00+00:00", "shown"),
        (19.9, "19.90", "shown"),
        ([], None, "shown"),
        (None, None, "shown"),
        ([1, 2], [{"id": 1}, {"id": 2}], "shown"),
        ("McKay", "mcKay", "unclear"),
        ("#00FF00", "00ff00", "unclear"),
        ("19.9", "19.90", "unclear"),
        ("false", False, "unclear"),
        (["b", "a"], ["a", "b"], "unclear"),
        ("2026-03-01T09:00Z", "2026-03-01T23:59:59Z", "unclear"),
        ("ann", {"id": 1, "login": "ann"}, "unclear"),
        (None, "kept", "unclear"),
        (0, None, "unclear"),
        ("-1.5", "15", "differs"),
        ("+", "", "differs"),
        ("2026-03-01T09:00Z", "2026-03-02T09:00Z", "differs"),
        (2, {"id": 3}, "differs"),
        (2, None, "differs"),
    ],
)
def test_a_field_may_be_stored_in_the_servers_own_form(sent, stored, expected):
    assert outcome({"x": sent}, {"x": stored}) == expected


@pytest.mark.parametrize(
    ("body", "resource", "expected"),
    [
        ({"title": "b"}, {"title": "b", "milestone": {"title": "May"}}, "shown"),
        ({"title": "b"}, {"milestone": {"title": "b"}}, "unclear"),
        ({"due_date": 1}, {"data": {"dueDate": 2}}, "differs"),
        ({"name": "Ann", "password": "x"}, {"name": "Ann"}, "unclear"),
        ({"labels": [1]}, [{"id": 1}], "shown"),
        ({"labels": [1]}, [], "differs"),
        ({"title": "b"}, [{"title": "b"}], "unclear"),
        ([1, 2], [1, 2], "shown"),
        ({}, {}, "unclear"),
        (None, None, "unclear"),
    ],
)
def test_where_a_field_is_looked_for(body, resource, expected):
    assert outcome(body, resource) == expected


def test_it_says_which_fields_differ_and_whether_all_were_there_before():
    found = body_reflection(None, {"a": 1}, {"a": 2, "b": 1, "ann@example.com": 1})
    assert ([m.field for m in found.mismatches], found.uncompared) == (["a"], ("b", "body"))
    assert [body_reflection({"a": n}, {"a": 2}, {"a": 2}).showed_all for n in (1, 2)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("old", "sent", "new", "differs"),
    [
        (3, 3, 4, False),
        ("9f2c", "9f2c", "a01e", False),
        ("2026-03-01 09:00:00", "2026-03-01 09:00:00", "2026-03-02 10:00:00", False),
        (3, 3, 0, True),
        (3, 4, 5, True),
        ("Ann", "Ann", "Bo", True),
    ],
)
def test_a_stamp_that_was_sent_back_may_move_on_but_is_not_shown(old, sent, new, differs):
    found = body_reflection({"x": old}, {"x": new}, {"x": sent})
    assert (bool(found.mismatches), found.shows_all) == (differs, False)
