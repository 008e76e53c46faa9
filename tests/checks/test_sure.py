"""`sure=`: a further condition for a ✓, whose failure is no alarm."""

import pytest

import otel_agent_obs as obs


def cancelled(summary, writes, **options):
    order = {"status": "open", "reason": None, "events": []}

    @obs.check("order", read=lambda: order, expect=obs.has("reason"), **options)
    def cancel(reason):
        order.update(writes)

    cancel("late")
    return summary.one("order")


RIGHT = {"status": "cancelled", "reason": "late"}


@pytest.mark.parametrize(
    ("writes", "sure", "name"),
    [
        (RIGHT, obs.has(status="cancelled"), "✓ observed order"),
        ({"reason": "late"}, obs.has(status="cancelled"), "changed order"),
        ({"status": "cancelled"}, obs.has(status="cancelled"), "✗ not_observed order"),
        ({}, obs.has(status="cancelled"), "? needs_evidence order"),
        (RIGHT, False, "changed order"),
        ({}, False, "? needs_evidence order"),
        (RIGHT, lambda now, before: now["status"] != before["status"], "✓ observed order"),
        (RIGHT, lambda now, reason: now["status"] == reason, "changed order"),
        (RIGHT, lambda now: now["no such field"], "changed order"),
        (RIGHT | {"events": [{"reason": "late"}]}, obs.adds("reason"), "✓ observed order"),
        (RIGHT | {"events": [{"reason": "late"}] * 2}, obs.adds("reason"), "changed order"),
    ],
)
def test_what_is_expected_but_not_sure_is_changed(summary, writes, sure, name):
    assert cancelled(summary, writes, sure=sure).name == name


def test_the_finding_names_the_field_that_kept_it_from_being_sure(summary):
    span = cancelled(summary, {"reason": "late"}, sure=obs.has(status="cancelled"))
    assert span.attributes["agent_obs.uncompared_fields"] == ("status",)


def test_a_wait_goes_on_until_it_is_sure(summary):
    readings = iter([{"n": 0}, {"n": 1}, {"n": 1, "paid": True}])
    sure = obs.has(paid=True)
    with obs.check("a", read=lambda: next(readings), expect=obs.has(n=1), sure=sure, wait=60):
        pass
    assert summary.names == ["✓ observed a"]


def test_it_is_fitted_at_decoration_like_expect(tmp_path):
    with pytest.raises(TypeError, match="has names 'state'"):
        obs.check("a", read=dict, expect=1, sure=obs.has("state"))(lambda status: None)
    with pytest.raises(TypeError, match="sure needs the state before"):
        obs.check("a", read=list, expect=1, sure=obs.adds(), baseline=False)(lambda: None)
    later = {"within": 60, "store": obs.Store(tmp_path / "agent.db")}
    with pytest.raises(TypeError, match="within= cannot go with sure="):
        obs.check("a", read=lambda: 0, expect=1, sure=False, **later)(lambda: None)


def test_it_sees_the_rows_of_a_cursor_that_expect_has_used_up(summary):
    rows = []
    with obs.check(
        "a",
        read=lambda: iter(rows),
        expect=lambda found: len(list(found)) == 1,
        sure=lambda found: all(row == "paid" for row in found),
    ):
        rows.append("failed")
    assert summary.names == ["changed a"]
