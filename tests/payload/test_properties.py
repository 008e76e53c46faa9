"""What holds for any nested value."""

import copy
import json

from hypothesis import given, settings
from hypothesis import strategies as st

import otel_agent_obs as obs
from tests.support.recording import Recording

PLANTED = 'CANARY-é"\\-4111'
CONTENT = ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result")

texts = st.text(st.characters(), max_size=8)
leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
        max_leaves=12,
    )


def buried(core):
    """`core` somewhere inside lists, dicts, and JSON in strings."""
    return st.recursive(
        core,
        lambda inner: st.one_of(
            st.tuples(nested(leaves), inner).map(list),
            st.builds(
                lambda rest, key, item: {"rest": rest, f"k{key}": item}, leaves, texts, inner
            ),
            inner.map(json.dumps),
        ),
        max_leaves=4,
    )


def run(recording, value, display=None):
    """Pass `value` to a tool that returns it, then to one that raises. It must stay intact."""
    before = copy.deepcopy(value)
    obs.tool("returns", display=display)(lambda value: value)(value)
    try:
        with obs.agent("run"), obs.tool("raises", display=display, input={"value": value}):
            raise KeyError(PLANTED)
    except KeyError:
        pass
    wire = recording.wire
    assert value == before
    return wire


@given(buried(st.sampled_from([PLANTED, {PLANTED: 1}])))
def test_a_summary_holds_no_planted_string(value):
    assert b"CANARY" not in run(Recording(), value)


@given(st.data(), st.sampled_from(["mask", "hide"]), st.sampled_from(["call", "view", "central"]))
def test_a_concealed_value_appears_nowhere(data, rule, where):
    name = "api_key" if where == "central" else "card"
    value = data.draw(buried(st.sampled_from([{name: PLANTED}, {name: [{"n": PLANTED}]}])))
    recording = Recording(detail="transparent", display={name: rule} if where == "view" else None)
    assert b"CANARY" not in run(recording, value, {name: rule} if where == "call" else None)
    assert set(CONTENT) <= set(recording.one("returns").attributes)


long = st.builds(lambda text, times: text * times, texts, st.sampled_from([1, 300, 5000]))
wide = st.builds(
    lambda item, n, keyed: {f"k{i}": item for i in range(n)} if keyed else [item] * n,
    nested(leaves),
    st.sampled_from([100, 1500]),
    st.booleans(),
)


@settings(max_examples=50)
@given(nested(long | wide | st.dictionaries(long, leaves, max_size=2)))
def test_content_is_valid_json_within_16_kib_and_a_cut_is_marked(value):
    recording = Recording(detail="transparent")
    run(recording, value)
    found = recording.one("returns").attributes
    for key, size in zip(CONTENT, ("agent_obs.input.bytes", "agent_obs.output.bytes"), strict=True):
        json.loads(found[key])
        assert len(found[key].encode()) <= 16 * 1024
        was_cut = found[size] > 16 * 1024
        assert ("…[cut]" in found[key]) == (key in found.get("agent_obs.cut", ())) == was_cut


def test_a_cut_keeps_small_fields_whole_and_both_ends_of_a_list(transparent):
    rows = [{"id": n, "text": "x" * 50} for n in range(10_000)]
    obs.tool("t")(lambda: {"blob": "y" * 1_000_000, "rows": rows, "status": "ok"})()
    shown = transparent.content("t", CONTENT[1])
    assert (shown["status"], shown["rows"][0], shown["rows"][-1]) == ("ok", rows[0], rows[-1])
    assert len(shown["blob"]) > 4000
