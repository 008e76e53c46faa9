"""A large result is cut without being parsed, and reads as if it had been."""

import json

from hypothesis import given
from hypothesis import strategies as st

import otel_agent_obs as obs
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._payload.cutting import CUT_MARK, cut
from otel_agent_obs._projection.content import prune

tricky = st.text('[]{}",:\\я\n', max_size=30)
containers = st.recursive(
    st.lists(tricky, min_size=1),
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(tricky, inner),
    max_leaves=20,
)


@given(containers, st.integers(60, 400))
def test_it_keeps_what_cutting_the_parsed_value_keeps(value, limit):
    data = encode(value)
    assert json.loads(prune(data, limit)) == cut(json.loads(data), limit, strings=False)


def test_small_fields_between_large_ones_stay_and_credentials_are_masked(transparent):
    rows = [{"id": number, "token": f"CANARY{number}", "big": 2**70} for number in range(5000)]
    obs.tool("export")(lambda: {"a": rows, "status": "ok", "z": rows})()
    shown = transparent.content("export", "gen_ai.tool.call.result")
    assert shown["status"] == "ok"
    assert (shown["a"][0]["id"], shown["z"][-1]["id"], shown["z"][-1]["big"]) == (0, 4999, 2**70)
    assert CUT_MARK in shown["a"]
    assert b"CANARY" not in transparent.wire
