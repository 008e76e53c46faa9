"""`decide` needs no clock, store or span, and agrees with `assess` on a verdict's own span."""

import contextlib
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import otel_agent_obs as obs
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.decide import decide
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.evidence import Evidence, Overlap, Reading, Unchanged
from otel_agent_obs._checks.expectation import Answer

THEN = datetime(2026, 1, 1, tzinfo=UTC)
CHECK = Check("order", list, 1, None, None, "read_back", 0, 0, 1)
UNKNOWN = "effect_unknown_requires_stop_or_escalation"

RIGHT = Reading(THEN, State(1), changed=True, answer=Answer(met=True))
WRONG = RIGHT._replace(answer=Answer(met=False))
SAME = WRONG._replace(changed=False)
UNREAD = Reading(THEN, error=OSError())
NO = {"ended": "declined"}
COLLATERAL = {"unchanged": Unchanged(differs=True)}


@pytest.mark.parametrize(
    ("reading", "facts", "reason"),
    [
        (RIGHT, {}, "expected_state_observed"),
        (WRONG, {}, "expected_state_not_observed"),
        (SAME, {}, "snapshot_not_advanced"),
        (RIGHT._replace(answer=Answer(True, already_met=True)), {}, "snapshot_not_advanced"),
        (UNREAD, {}, "snapshot_fields_missing"),
        (RIGHT._replace(is_known=False), {}, "unrecognized_observed_state"),
        (RIGHT._replace(changed=None, error=TypeError()), {}, "snapshot_not_confirmed"),
        (RIGHT, {"baseline_error": OSError()}, "snapshot_not_confirmed"),
        (WRONG, {"baseline_error": OSError()}, "expected_state_not_observed"),
        (WRONG._replace(answer=Answer(False, uncompared=("note",))), {}, "changed"),
        (RIGHT._replace(unsure=()), {}, "changed"),
        (SAME._replace(answer=Answer(False, failure="no_rows_matched")), {}, "no_rows_matched"),
        (RIGHT, COLLATERAL, "unexpected_change"),
        (RIGHT, {"unchanged": Unchanged(error=OSError())}, "snapshot_not_confirmed"),
        (RIGHT, COLLATERAL | {"overlap": Overlap(same_reads=True)}, "overlapping_action"),
        (WRONG, {"overlap": Overlap(rival=True)}, "overlapping_action"),
        (SAME, {"overlap": Overlap(rival=True)}, "snapshot_not_advanced"),
        (RIGHT, {"overlap": Overlap(same_proof=True)}, "overlapping_action"),
        (RIGHT, {"overlap": Overlap(same_state=True)}, "expected_state_observed"),
        (None, {"ended": "raised"}, UNKNOWN),
        (WRONG, {"ended": "raised"}, UNKNOWN),
        (RIGHT, {"ended": "raised"}, "expected_state_observed"),
        (SAME, {"is_awaited": True}, "awaiting_evidence"),
        (SAME, {"is_awaited": True, "ended": "raised"}, UNKNOWN),
        (None, NO, "declined"),
        (Reading(THEN, State(1), changed=False), NO, "declined"),
        (Reading(THEN, State(1), changed=False), NO | COLLATERAL, "declined_but_changed"),
        (Reading(THEN, State(1), changed=True), NO, "declined_but_changed"),
        (
            Reading(THEN, State(1), changed=True),
            NO | {"overlap": Overlap(True)},
            "overlapping_action",
        ),
        (Reading(THEN, State(1)), NO, "snapshot_not_confirmed"),
        (UNREAD, NO, "snapshot_fields_missing"),
    ],
)
def test_the_table_of_reasons(reading, facts, reason):
    evidence = Evidence("c1", "order/1", THEN, "returned", reading=reading)._replace(**facts)
    assert decide(CHECK, evidence).reason == reason


ONLY_A_CHECKS = {"unexpected_change", "declined_but_changed", "overlapping_action"}
STATES = [
    {"plan": "basic"},
    {"plan": "pro"},
    {"plan": "pro", "seats": 2},
    {"plan": 1.0},
    "gone",
    None,
]
EXPECTATIONS = [
    {"plan": "pro"},
    {"plan": 1},
    obs.has("plan"),
    obs.reflects(),
    lambda state: state["plan"] == "pro",
    lambda state, before: state != before,
]
DOUBTS = [
    {},
    {"freshness": "stale"},
    {"evidence_status": "inferred"},
    {"effect_status": "unknown"},
    {"target": "another"},
    {"correlation_id": "another"},
    {"fingerprint": None},
]


def records_on(attributes):
    def fields(record):
        prefix = f"agent_obs.{record}."
        return {k.removeprefix(prefix): v for k, v in attributes.items() if k.startswith(prefix)}

    return (
        obs.Action(**fields("action")),
        obs.Contract(**fields("contract")),
        obs.Snapshot(**fields("snapshot")),
        obs.Snapshot(**fields("previous")) if fields("previous") else None,
    )


@settings(max_examples=600, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    states=st.lists(st.sampled_from([*STATES, OSError]), min_size=2, max_size=2),
    expect=st.sampled_from(EXPECTATIONS),
    doubt=st.none() | st.sampled_from(DOUBTS),
    error=st.sampled_from([None, None, None, TimeoutError, PermissionError, KeyError]),
    known=st.sampled_from([None, [*STATES[:2], {"plan": 1}]]),
    reconcile=st.booleans(),
    masked=st.booleans(),
)
def test_assess_on_the_records_of_a_verdicts_span_gives_that_verdict(
    summary, states, expect, doubt, error, known, reconcile, masked
):
    readings = iter(states)

    def read(correlation_id):
        if (state := next(readings)) is OSError:
            raise OSError
        if doubt is None:
            return state
        sound = {"observed_at": "now", "source": "api", "evidence_status": "observed"}
        sound |= {"correlation_id": correlation_id, "target": "account", "freshness": "fresh"}
        return obs.Snapshot(**sound | {"state": state, "fingerprint": repr(state)} | doubt)

    options = {"known": known, "reconcile": reconcile, "target": "account"}

    @obs.tool(display={"plan": "mask"} if masked else None)
    @obs.check(
        "account", read=read, expect=expect, declined=PermissionError, no_effect=KeyError, **options
    )
    def change(plan):
        if error:
            raise error

    summary.clear()
    with contextlib.suppress(OSError, KeyError):
        change("pro")
    attributes = summary.one(" account").attributes
    if attributes.get("agent_obs.reason", "overlapping_action") not in ONLY_A_CHECKS:
        verdict = obs.assess(*records_on(attributes))
        assert verdict.reason == attributes["agent_obs.reason"]
        assert verdict.already_met == attributes.get("agent_obs.already_met", False)
