"""A value that shares its parts can be far larger written out than it is in memory."""

import json
from contextlib import closing
from dataclasses import dataclass

import pytest

import otel_agent_obs as obs
from otel_agent_obs._payload import canonical
from tests.support import internals


@dataclass
class Pair:
    left: object
    right: object


SHAPES = {"list": lambda *both: list(both), "tuple": lambda *both: both, "object": Pair}


@pytest.fixture(params=SHAPES.values(), ids=SHAPES.keys())
def doubled(request, monkeypatch):
    """A value with 2**40 leaves. The limits are lowered, so that it reaches them at once."""
    internals.override(
        monkeypatch, repeats_shown=10_000, repeats_compared=10_000, repeats_frozen=10_000
    )
    value = 0
    for _ in range(40):
        value = request.param(value, value)
    return value


def test_it_is_encoded_with_marks_for_its_repeats(doubled):
    assert b"<repeated>" in canonical.encode(doubled)
    assert b"<repeated>" in canonical.encode(["\ud800", Pair(doubled, 1)])


@pytest.mark.parametrize(
    "expect", [obs.has(status="paid"), lambda state: state["status"] == "paid"]
)
def test_a_state_that_holds_it_is_still_judged(doubled, expect):
    state = {"status": "open", "history": doubled}

    @obs.check("order", read=lambda: state, expect=expect)
    def pay():
        state["status"] = "paid"

    with obs.agent("test"):
        pay()
        assert [verdict.status for verdict in obs.verdicts()] == ["observed"]


@pytest.mark.parametrize("doubled", [SHAPES["list"], SHAPES["object"]], indirect=True)
def test_a_gate_denies_it_and_says_why(doubled, tmp_path):
    with closing(obs.Store(tmp_path / "gate.db")) as store:
        gated = obs.Gate(guards=[obs.no_blind_retry], store=store)(lambda tree: None)
        with pytest.raises(obs.Denied, match=r"'tree'.*too repetitive"):
            gated(doubled)


@pytest.mark.parametrize(
    "value",
    [[[0] * 500] * 500, [{"tags": ["a", "b"]}] * 50_000, dict.fromkeys("abc", [0] * 600_000)],
    ids=["a grid", "a small part, often", "a large part, seldom"],
)
def test_ordinary_sharing_is_written_out(value):
    assert json.loads(canonical.encode(value)) == value
