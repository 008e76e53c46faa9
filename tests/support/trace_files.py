"""Writes spans in the file formats that the reader accepts. Ids are small numbers, times are ms."""

import base64
import json

EPOCH_MS = 1_750_000_000_000
TOOL = {"gen_ai.operation.name": "execute_tool"}
AGENT = {"gen_ai.operation.name": "invoke_agent"}
GLYPHS = {"observed": "✓", "needs_evidence": "?", "not_observed": "✗", "blocked": "⊘"}
REASONS = {
    "observed": "expected_state_observed",
    "needs_evidence": "snapshot_not_advanced",
    "not_observed": "expected_state_not_observed",
    "blocked": "effect_unknown_requires_stop_or_escalation",
}


def span(number, parent=None, name=None, attributes=None, **changes):
    return {
        "trace": 0xABC,
        "number": number,
        "parent": parent,
        "name": f"span {number}" if name is None else name,
        "attributes": attributes or {},
        "start": number,
        "length": 5,
        "failed": False,
        "events": [],
    } | changes


def model(input_tokens, output_tokens, cost=None):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": output_tokens,
    } | ({} if cost is None else {"agent_obs.cost.usd": cost})


def checked_call(number, parent, verdict, tool="refund", check="order_status", **changes):
    """A tool's span with its copy of the verdict, and the observation, numbered one higher."""
    copy = {"agent_obs.verdict": verdict, "agent_obs.reason": REASONS[verdict]}
    name = f"{GLYPHS[verdict]} {verdict} {check}"
    return [
        span(number, parent, f"execute_tool {tool}", TOOL | copy, **changes),
        span(number + 1, number, name, copy | {"agent_obs.check": check}, **changes),
    ]


def refund_run():
    return [
        span(1, None, "invoke_agent support", AGENT, length=1500),
        span(2, 1, "chat small", model(1200, 30, 0.002), length=250),
        *checked_call(3, 1, "observed"),
        *checked_call(5, 1, "needs_evidence"),
        span(7, 1, "execute_tool notify", TOOL | {"error.type": "TimeoutError"}, failed=True),
    ]


def otlp(spans, *, encode=bytes.hex, resource=None):
    def convert(span):
        return {
            "traceId": encode(span["trace"].to_bytes(16)),
            "spanId": encode(span["number"].to_bytes(8)),
            "parentSpanId": encode(span["parent"].to_bytes(8)) if span["parent"] else "",
            "name": span["name"],
            "startTimeUnixNano": str((EPOCH_MS + span["start"]) * 10**6),
            "endTimeUnixNano": str((EPOCH_MS + span["start"] + span["length"]) * 10**6),
            "status": {"code": 2} if span["failed"] else {},
            "attributes": _pairs(span["attributes"]),
            "events": [
                {
                    "name": name,
                    "timeUnixNano": str((EPOCH_MS + span["start"]) * 10**6),
                    "attributes": _pairs(attributes),
                }
                for name, attributes in span["events"]
            ],
        }

    process = {"attributes": _pairs({"service.name": "shop"} | (resource or {}))}
    scopes = [{"spans": [convert(span) for span in spans]}]
    return {"resourceSpans": [{"resource": process, "scopeSpans": scopes}]}


def tempo(spans):
    batches = otlp(spans, encode=lambda raw: base64.b64encode(raw).decode())["resourceSpans"]
    for span in batches[0]["scopeSpans"][0]["spans"]:
        span["status"] = {"code": "STATUS_CODE_ERROR"} if span["status"] else {}
    return {"batches": batches}


def jaeger(spans):
    def convert(span):
        trace_id = f"{span['trace']:016x}"
        parent = {"refType": "CHILD_OF", "traceID": trace_id, "spanID": f"{span['parent'] or 0:x}"}
        tags = span["attributes"] | ({"error": True} if span["failed"] else {})
        return {
            "traceID": trace_id,
            "spanID": f"{span['number']:016x}",
            "operationName": span["name"],
            "references": [parent] if span["parent"] else [],
            "startTime": (EPOCH_MS + span["start"]) * 1000,
            "duration": span["length"] * 1000,
            "tags": [{"key": key, "value": value} for key, value in tags.items()],
            "logs": None,
            "processID": "p1",
        }

    trace = {"spans": [*map(convert, spans)], "processes": {"p1": {"serviceName": "shop"}}}
    return {"data": [trace], "errors": None}


def lines(spans):
    """OTLP JSON Lines, a span to a line."""
    return "".join(json.dumps(otlp([span]), ensure_ascii=False) + "\n" for span in spans)


def _pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [*map(_value, value)]}}
    forms = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}
    return {forms[type(value)]: str(value) if type(value) is int else value}
