"""What leaves under each view, whoever made the span."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

import otel_agent_obs as obs
from tests.support import internals
from tests.support.recording import Recording

# Spans that other libraries really emit, with CANARY_* planted in their content.
FOREIGN = sorted((Path(__file__).parent / "foreign").glob("*.jsonl"))


def span(name, attributes=None, **options):
    return trace.get_tracer("other").start_as_current_span(name, attributes=attributes, **options)


def wire(exporter):
    return encode_spans(exporter.get_finished_spans()).SerializeToString()


def plain(value):
    ((kind, item),) = value.items() or [("", None)]
    if kind == "arrayValue":
        return tuple(plain(element) for element in item.get("values", []))
    if kind == "kvlistValue":
        return attributes_of({"attributes": item.get("values", [])})
    return int(item) if kind == "intValue" else item


def attributes_of(owner):
    return {entry["key"]: plain(entry["value"]) for entry in owner.get("attributes", [])}


def spans_in(path):
    def context(raw, key):
        return SpanContext(int(raw["traceId"], 16), int(raw[key], 16), False, TraceFlags(1))

    return [
        ReadableSpan(
            raw["name"],
            context(raw, "spanId"),
            context(raw, "parentSpanId") if raw.get("parentSpanId") else None,
            Resource(attributes_of(group["resource"])),
            attributes_of(raw),
            [Event(event["name"], attributes_of(event)) for event in raw.get("events", [])],
            status=Status(StatusCode(raw["status"].get("code", 0)), raw["status"].get("message")),
            start_time=int(raw["startTimeUnixNano"]),
            end_time=int(raw["endTimeUnixNano"]),
        )
        for line in path.read_text("utf-8").splitlines()
        for group in json.loads(line)["resourceSpans"]
        for scope in group["scopeSpans"]
        for raw in scope["spans"]
    ]


def replay(spans, **options):
    exporter = InMemorySpanExporter()
    processor = obs.ProjectionProcessor(SimpleSpanProcessor(exporter), **options)
    for original in spans:
        processor.on_end(original)
    return exporter


def facts(span):
    tokens = {k: v for k, v in span.attributes.items() if "token" in k and isinstance(v, int)}
    return span.name, span.context, span.parent, span.status.status_code, tokens


def test_the_recordings_hold_content_to_leak():
    assert len(FOREIGN) == 12
    assert sum(b"CANARY" in encode_spans(spans_in(p)).SerializeToString() for p in FOREIGN) >= 10


@pytest.mark.parametrize("path", FOREIGN, ids=lambda path: path.stem)
def test_other_libraries_spans_arrive_without_their_content(path):
    originals = spans_in(path)
    exporter = replay(originals)
    assert b"CANARY" not in wire(exporter)
    assert list(map(facts, exporter.get_finished_spans())) == list(map(facts, originals))


@pytest.mark.parametrize("path", FOREIGN, ids=lambda path: path.stem)
def test_other_libraries_spans_are_transparent_but_for_credentials(path):
    originals = spans_in(path)
    exporter = replay(originals, detail="transparent")
    assert b"hunter2" not in wire(exporter)
    assert (b"CANARY" in wire(exporter)) == ("CANARY" in path.read_text("utf-8"))
    assert list(map(facts, exporter.get_finished_spans())) == list(map(facts, originals))


def test_a_summary_withholds_and_counts_whatever_is_not_listed(summary):
    link = Link(SpanContext(1, 1, True), {"note": "CANARY", "messaging.system": "kafka"})
    attributes = {"gen_ai.request.max_tokens": 5, "gen_ai.request.stop": "CANARY"}
    with contextlib.suppress(ValueError), span("work", attributes, links=[link]) as live:
        live.add_event("CANARY happened")
        live.set_attribute("agent_obs.input", "CANARY")
        raise ValueError("CANARY")
    exported = summary.one()
    assert b"CANARY" not in summary.wire
    assert exported.status.status_code is StatusCode.ERROR
    assert exported.events[0].attributes["exception.type"] == "ValueError"
    assert exported.links[0].attributes == {"messaging.system": "kafka"}
    assert exported.attributes == {"gen_ai.request.max_tokens": 5, "agent_obs.withheld": 7}


def test_keep_adds_to_a_summary_but_not_credentials():
    recording = Recording(keep=["app.*"])
    with span("work", {"app.tenant": "t1", "app.api_key": "CANARY", "other": "CANARY"}):
        pass
    assert recording.one().attributes["app.tenant"] == "t1"
    assert b"CANARY" not in recording.wire


@pytest.mark.parametrize("detail", ["summary", "transparent"])
def test_the_command_line_never_leaves(monkeypatch, detail):
    monkeypatch.setenv(
        "OTEL_RESOURCE_ATTRIBUTES", "process.command_line=CANARY,team=a,token=CANARY"
    )
    recording = Recording(detail=detail)
    with span("work"):
        pass
    assert recording.one().resource.attributes["team"] == "a"
    assert b"CANARY" not in recording.wire


def test_each_destination_gets_its_own_view_and_live_spans_hold_no_content():
    raw, vendor, own = (InMemorySpanExporter() for _ in range(3))
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(raw))
    provider.add_span_processor(obs.ProjectionProcessor(SimpleSpanProcessor(vendor)))
    provider.add_span_processor(
        obs.ProjectionProcessor(SimpleSpanProcessor(own), detail="transparent")
    )
    trace.set_tracer_provider(provider)

    @obs.tool
    @obs.check("c", read=lambda order: f"{order} state", expect=1, reconcile=True)
    def refund(order):
        raise ValueError(f"{order} AKIA{'A' * 16}")

    with pytest.raises(ValueError, match="CANARY"):
        obs.agent(refund)(f"CANARY AKIA{'B' * 16}")
    assert b"CANARY" not in wire(raw) + wire(vendor)
    _, call, run = own.get_finished_spans()
    assert call.status.description.startswith("ValueError: CANARY")
    assert "in refund" in call.events[0].attributes["exception.stacktrace"]
    assert call.attributes["agent_obs.projection.version"] == "1"
    summary_run = vendor.get_finished_spans()[-1].attributes
    assert summary_run["agent_obs.verdicts.blocked"] == run.attributes["agent_obs.verdicts.blocked"]
    assert summary_run["agent_obs.warnings"] == ("possible_secret:aws_access_key",)


def test_no_content_is_kept_while_no_destination_wants_it(summary):
    with obs.tool("t", input="CANARY"):
        assert not internals.held_content()


@pytest.mark.parametrize("where", ["call", "destination", "credential"])
def test_a_masked_value_stays_masked_on_every_span_that_its_exception_crosses(where):
    name = "password" if where == "credential" else "card"
    policy = {name: "mask"}
    recording = Recording(detail="transparent", display=policy if where == "destination" else None)
    secret = "41'11\\" + "CANARY"

    @obs.tool
    def inner():
        with span("driver"):
            raise KeyError(secret)

    @obs.tool(display=policy if where == "call" else None)
    def pay(details):
        inner()

    @obs.agent
    def run():
        with span("framework"), ThreadPoolExecutor() as pool:
            try:
                pool.submit(pay, {name: secret}).result()  # Not bound: it leaves its own trace.
            except KeyError as error:
                raise RuntimeError(f"failed: {error}") from error

    with pytest.raises(RuntimeError, match="CANARY"):
        run()
    assert [s.status.description.count("***") for s in recording.spans] == [1] * 5
    assert b"CANARY" not in recording.wire


def test_a_caught_exceptions_text_stays_masked_in_the_callers_output(transparent):
    @obs.tool
    def login(password):
        raise ValueError(f"wrong: {password}")

    @obs.agent
    def run():
        try:
            login("hunter2")
        except ValueError as error:
            return str(error)

    run()
    assert transparent.content("run", "agent_obs.output") == "wrong: ***"


def test_other_codes_attributes_are_masked_cut_and_repaired(transparent):
    attributes = {
        "http.request.header.authorization": ["Bearer CANARY-1"],
        "output.value": "rejected CANARY-1",
        "input.value": json.dumps({"text": "退" * 50_000, "token": "CANARY-2", "n": 1}),
        "log": "x" * 50_000,
        "half\ud83d": "pair\ud83d",
        "big": 2**70,
    }
    with span("name\ud83d", attributes):
        pass
    found = transparent.one().attributes
    assert b"CANARY" not in transparent.wire
    assert found["agent_obs.cut"] == ("input.value", "log")
    assert max(len(found[key].encode()) for key in found["agent_obs.cut"]) <= 16 * 1024
    shown = json.loads(found["input.value"])
    assert (shown["n"], shown["text"][-7:]) == (1, "退…[cut]")
    assert (found["half?"], found["big"]) == ("pair?", str(2**70))


def test_when_projection_fails_the_span_leaves_without_content(transparent, monkeypatch, swallowed):
    def broken(*args, **kwargs):
        raise RuntimeError(str(args))

    internals.override(monkeypatch, mask=broken)
    with span("outer", {"input.value": "CANARY"}):
        assert obs.tool("t")(lambda login: "CANARY")({"password": "CANARY"}) == "CANARY"
    assert transparent.names == ["execute_tool t", "outer"]
    assert b"CANARY" not in transparent.wire
    assert len(swallowed) == 1
    assert "CANARY" not in swallowed.pop()


def test_a_pause_that_quotes_a_masked_value_stays_masked_on_the_hosts_span():
    recording = Recording(detail="transparent", pauses=[InterruptedError])

    @obs.tool(display={"card": "mask"})
    def pay(card):
        raise InterruptedError(f"confirm {card}")

    card = "CANARY"
    with pytest.raises(InterruptedError), span("request"):
        pay(card)
    assert recording.one("request").status.description == "InterruptedError: confirm ***"
