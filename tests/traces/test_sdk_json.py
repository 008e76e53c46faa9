"""The Python SDK's own span JSON, which the console exporter prints."""

import contextlib
import json

import pytest
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

import otel_agent_obs as obs
from tests.support.command import run, run_on
from tests.support.trace_files import TOOL, lines, span


@pytest.fixture
def printed(tmp_path, agent_trace):
    """One run's spans, each as the console exporter prints it."""

    @obs.tool
    @obs.check("order", read=lambda: {"status": "paid"}, expect=obs.has(status="refunded"))
    def refund(order):
        return "ok"

    with obs.agent("support"), contextlib.suppress(KeyError):
        refund("A-1")
        obs.tool("退款")(lambda: {}["missing"])()
    return list(map(ConsoleSpanExporter().formatter, agent_trace.spans))


LAYOUTS = {
    "as printed": "".join,
    "from PowerShell": lambda spans: "".join(spans).replace("\n", "\r\n").encode("utf-16"),
    "a span to a line": lambda spans: "\n".join(json.dumps(json.loads(each)) for each in spans),
    "a list": lambda spans: json.dumps([*map(json.loads, spans)], indent=2),
    "among the program's output": lambda spans: (
        "Starting\n" + "42\n{\"a\": 1}\n{'b': 2}\n[INFO] no newline".join(spans) + "Done {\n"
    ),
}


def without_times(tree):
    return [
        [part for part in line.split("  ") if part and " ms" not in part]
        for line in tree.splitlines()
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_reads_as_the_spans_themselves_do(tmp_path, printed, agent_trace, layout):
    shown = run_on(tmp_path, LAYOUTS[layout](printed), "show")

    assert (shown.code, shown.err) == (0, "")
    assert without_times(shown.out) == without_times(agent_trace.tree())
    assert "error: KeyError" in shown.out
    stats = json.loads(run("stats", "--json", tmp_path / "trace.json").out)
    assert (stats["spans"], stats["write_results"]["alarms"]) == (4, 1)


def test_times_and_the_resource_are_read(tmp_path, printed):
    first = json.loads(printed[-1]) | {
        "start_time": "2026-01-31T09:00:00.000000Z",
        "end_time": "2026-01-31T09:00:01.250000Z",
        "resource": {"attributes": {"service.name": "shop"}},
    }
    assert "shop · 1 span · 1.25 s" in run_on(tmp_path, first, "show").out


def test_otlp_lines_among_printed_spans_are_not_passed_over(tmp_path, printed):
    text = printed[0] + lines([span(1, None, "execute_tool other", TOOL)])
    assert "execute_tool other" in run_on(tmp_path, text, "show").out


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-40], "damaged or cut off"),
        (lambda text: text.replace('"trace_id": "0x', '"trace_id": "0xzz'), "is not 16 bytes"),
        (lambda text: text.replace('"start_time": "', '"start_time": "at '), "wrong type"),
    ],
)
def test_a_damaged_span_is_an_error(tmp_path, printed, damage, cause):
    result = run_on(tmp_path, printed[0] + damage(printed[1]), "check")
    assert result.code == 2
    assert cause in result.err
