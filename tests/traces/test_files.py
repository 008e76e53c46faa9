"""The forms in which a trace file arrives, and what is said of those that cannot be read."""

import gzip
import json
import random

import pytest

from tests.support.command import run, run_on, spawn, stats_of
from tests.support.trace_files import jaeger, lines, otlp, refund_run, span, tempo

RUN = refund_run()
LINES = lines(RUN)
TREE = """\
trace 00000000000000000000000000000abc  shop · 7 spans · 1.50 s · 1,200 in / 30 out tokens · $0.002000
invoke_agent support                  1.50 s
├─ chat small                         250 ms  1,200 in / 30 out · $0.002000
├─ execute_tool refund                5.0 ms
│  └─ ✓ observed order_status         5.0 ms  expected_state_observed
├─ execute_tool refund                5.0 ms
│  └─ ? needs_evidence order_status   5.0 ms  snapshot_not_advanced
└─ execute_tool notify                5.0 ms  error: TimeoutError  unchecked
"""  # noqa: E501

FORMS = {
    "OTLP": otlp(RUN),
    "OTLP with upper-case ids": otlp(RUN, encode=lambda raw: raw.hex().upper()),
    "OTLP before scopes": json.dumps(otlp(RUN)).replace("scopeS", "instrumentationLibraryS"),
    "Tempo v1": tempo(RUN),
    "Tempo v2": {"trace": {"resourceSpans": tempo(RUN)["batches"]}},
    "Jaeger": jaeger(RUN),
    "Jaeger, a bare trace": jaeger(RUN)["data"][0],
    "Jaeger API v3": {"result": otlp(RUN)},
    "one trace over several lines": LINES,
    "no final newline": LINES.rstrip(),
    "byte-order mark": "\ufeff" + LINES,
    "UTF-16, as PowerShell redirects": LINES.encode("utf-16"),
    "CRLF": LINES.replace("\n", "\r\n"),
    "blank lines": "\n" + LINES.replace("\n", "\n \n\n"),
    "pretty-printed": json.dumps(otlp(RUN), indent=2),
    "each line pretty-printed": "\n".join(json.dumps(otlp([each]), indent=2) for each in RUN),
    "lines gathered in a list": json.dumps([otlp([each]) for each in RUN]),
    "among metrics and logs": '{"resourceMetrics":[]}\n{}\n' + LINES + '{"resourceLogs":[]}\n',
    "shuffled and repeated": lines(random.Random(1).sample(RUN * 3, len(RUN) * 3)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_tree(tmp_path, form):
    result = run_on(tmp_path, FORMS[form], "show")
    assert (result.code, result.out, result.err) == (0, TREE, "")


def test_the_layout_of_a_file_changes_no_figure(tmp_path):
    assert stats_of(tmp_path, FORMS["pretty-printed"]) == stats_of(tmp_path, LINES)


@pytest.mark.parametrize("arguments", [(), ("-",)])
def test_standard_input_is_read(arguments):
    assert spawn("show", *arguments, stdin=LINES).out == TREE


def test_one_trace_may_lie_in_several_files(tmp_path):
    (tmp_path / "a").write_text(json.dumps(otlp(RUN[:4])))
    (tmp_path / "b").write_text(json.dumps(jaeger(RUN[3:])))
    assert run("show", tmp_path / "a", tmp_path / "b").out == TREE


def test_a_trace_id_picks_one_trace(tmp_path):
    both = [*RUN, span(1, trace=0xDEF)]
    assert run_on(tmp_path, both, "show", "--trace-id", "ABC").out == TREE
    missing = run_on(tmp_path, both, "check", "--trace-id", "123")
    assert missing.code == 2
    assert "has no trace 00000000000000000000000000000123" in missing.err


def test_a_last_line_cut_at_any_byte_costs_only_that_line(tmp_path):
    last = lines([span(8, 1, "退款")]).encode().rstrip()
    in_a_character = last.index("退".encode()) + 1
    for length in [*range(1, len(last), 17), in_a_character]:
        result = run_on(tmp_path, LINES.encode() + last[:length], "show")
        assert (result.code, result.out) == (0, TREE)
        assert "line 8 is cut off" in result.err


@pytest.mark.parametrize("before", [0, 3])
@pytest.mark.parametrize("between", ["", "\n"])
def test_a_cut_line_costs_only_itself_after_the_process_has_restarted(tmp_path, before, between):
    for length in range(70, 90):
        text = lines(RUN[:before]) + LINES[:length] + between + lines(RUN[before:])
        result = run_on(tmp_path, text, "show")
        assert result.out == TREE
        assert f"line {before + 1} is cut off" in result.err


def test_a_span_without_times_has_no_duration(tmp_path):
    bare = {"traceId": "1".zfill(32), "spanId": "2".zfill(16), "name": "bare"}
    result = run_on(tmp_path, {"resourceSpans": [{"scopeSpans": [{"spans": [bare]}]}]}, "show")
    assert result.out.splitlines() == [f"trace {'1'.zfill(32)}  1 span", "bare"]


def test_a_link_in_jaegers_json_is_not_a_parent(tmp_path):
    text = json.dumps(jaeger([span(1), span(2, 1)])).replace("CHILD_OF", "FOLLOWS_FROM")
    assert "└─" not in run_on(tmp_path, text, "show").out


def with_field(key, value):
    document = otlp([span(1)])
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][0][key] = value
    return document


def nested(levels):
    value = {"intValue": "1"}
    for _ in range(levels):
        value = {"arrayValue": {"values": [value]}}
    return with_field("attributes", [{"key": "deep", "value": value}])


UNREADABLE = {
    "empty": ("", "it is empty"),
    "blank": (" \n\n", "it is empty"),
    "null": ("null", "found null"),
    "other JSON": ('{"name": "x"}', "an object with the keys name"),
    "not JSON": ("a,b\n1,2\n", "line 1 is not JSON"),
    "no spans": ('{"resourceSpans": []}', "holds no spans"),
    "no traces": ('{"data": []}', "holds no spans"),
    "an empty list": ("[]", "holds no spans"),
    "Jaeger's error": ('{"data":null,"errors":[{"msg":"trace not found"}]}', "trace not found"),
    "empty trace id": (with_field("traceId", ""), "empty traceId"),
    "empty span id": (with_field("spanId", "0" * 16), "empty spanId"),
    "malformed id": (with_field("spanId", "xyz"), "not 8 bytes in hex or base64"),
    "malformed time": (with_field("endTimeUnixNano", "noon"), "'noon'"),
    "time out of range": (with_field("endTimeUnixNano", 10**400), "out of range"),
    "wrong shape": ('{"resourceSpans": [3]}', "wrong type"),
    "only a cut line": (LINES[:80], "line 1 is damaged or cut off"),
    "a damaged last line": (LINES + '{"resourceSpans": [],}', "line 8 is damaged"),
    "a cut document": (json.dumps(otlp(RUN), indent=2)[:-30], "line 1 is damaged or cut off"),
    "compressed": (gzip.compress(LINES.encode(), mtime=1), "Unpack it"),
    "deep attribute": (nested(65), "limit of 64 levels"),
    "deep JSON": ("[" * 1_000_000, "nested too deeply"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_unreadable_input_exits_2_with_one_line_that_names_the_cause(tmp_path, case):
    content, cause = UNREADABLE[case]
    result = run_on(tmp_path, content, "check")
    assert (result.code, result.out) == (2, "")
    [message] = result.err.splitlines()
    assert "trace.json" in message
    assert cause in message


def test_nesting_up_to_the_limit_is_read(tmp_path):
    assert stats_of(tmp_path, nested(64))["spans"] == 1


def test_a_missing_file_is_named(tmp_path):
    result = run("check", tmp_path / "absent.jsonl")
    assert result.code == 2
    assert "absent.jsonl: No such file" in result.err


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(512 * 2**20 + 1)
    result = run("show", tmp_path / "huge")
    assert result.code == 2
    assert "limit of 512 MiB" in result.err


def test_a_cut_line_says_how_many_spans_went_with_it(tmp_path):
    batch = json.dumps(otlp([span(number) for number in range(10, 40)]))
    assert "left out, with about 30 spans" in run_on(tmp_path, LINES + batch[:-9], "show").err


def test_a_new_file_with_half_a_line_does_not_spoil_its_folder(tmp_path):
    (tmp_path / "run.jsonl.1").write_text(LINES)
    (tmp_path / "run.jsonl").write_text(LINES[:80])
    result = run("show", tmp_path)
    assert (result.code, result.out) == (0, TREE)
    assert "run.jsonl: the JSON that starts on line 1 is damaged or cut off" in result.err
