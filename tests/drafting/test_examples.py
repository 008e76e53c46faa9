"""Examples come from JSON Lines and from traces, and their ids follow the replay."""

import json

import pytest

import otel_agent_obs as obs
from tests.support.sandboxes import Shop, call

ORDER = obs.read_tool("get_order", "order_id")
CANCEL = call("cancel_order", order_id="A1", reason="zu spät")
LINE = json.dumps({"name": "refund", "calls": [CANCEL]}, ensure_ascii=False)


@pytest.fixture
def verified(workbench):
    workbench.module.checks = obs.ToolChecks(
        {"cancel_order": obs.check("order", read=ORDER, expect=obs.has("reason"))},
        read_only=["get_*", "list_*"],
    )

    def verified(content=None):
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (workbench.folder / "calls.jsonl").write_bytes(data)
        return workbench.run("verify", "under_test:checks", workbench.folder)

    return verified


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff{LINE}\r\n\r\n",
        LINE.encode("utf-16"),
        json.dumps([json.loads(LINE)], indent=2),
        json.dumps({"calls": [CANCEL | {"arguments": json.dumps(CANCEL["arguments"])}]}),
        LINE.replace("zu spät", "a\\n***\\n***very*** late"),
    ],
)
def test_a_file_reads_however_it_was_saved(verified, content):
    assert "✓ catches all" in verified(content).out


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{LINE}\n{LINE[:-9]}", "calls.jsonl: it is not JSON"),
        (json.dumps(CANCEL), 'example 1 has no list of "calls"'),
        ('{"calls": [{"tool": "x"}]}', 'call 1 of example 1 has no "name"'),
        ('{"calls": [{"name": "x", "args": {}}]}', 'has "args" and no "arguments"'),
        ('{"calls": [{"name": "x", "arguments": [1]}]}', "not a JSON object"),
        ('{"calls": []}', "there is no tool call"),
    ],
)
def test_a_bad_file_gets_an_error_that_names_the_place(verified, content, message):
    result = verified(content)
    assert result.code == 2
    assert message in result.err


def record(folder, conversation, *calls, tools=Shop, **options):
    obs.configure("shop", file=folder / "traces.jsonl", **{"detail": "transparent"} | options)
    shop = tools()
    with obs.agent("support", conversation_id=conversation):
        for each in calls:
            obs.ToolChecks({}).call(
                each["name"], each["arguments"], lambda name, given: getattr(shop, name)(**given)
            )
    obs.shutdown()


def test_a_trace_gives_an_example_named_by_its_conversation(workbench, verified):
    record(workbench.folder, "chat-7", call("get_order", order_id="A1"), CANCEL)
    assert "✓ catches all" in verified().out
    assert set(workbench.module.sandbox.opened) == {"chat-7"}


def test_the_calls_of_one_process_outside_any_run_are_one_example(workbench, verified, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.instance.id=proxy-1")
    obs.configure("shop", file=workbench.folder / "traces.jsonl", detail="transparent")
    for order_id in ("A1", "A2"):
        arguments = {"order_id": order_id, "reason": "late"}
        obs.ToolChecks({}).call("cancel_order", arguments, lambda name, given: "ok")
    obs.shutdown()
    assert verified().code == 0
    assert set(workbench.module.sandbox.opened) == {"proxy-1"}


@pytest.mark.parametrize(
    ("options", "reason", "why"),
    [
        ({"detail": "summary"}, "late", 'the trace has no arguments; record it with detail="tr'),
        ({"display": {"reason": "mask"}}, "late", "its argument reason was masked"),
        ({}, "late" * 10_000, "its argument reason was cut"),
    ],
    ids=["summary", "masked", "cut"],
)
def test_a_write_that_the_trace_does_not_hold_is_listed(workbench, verified, options, reason, why):
    record(workbench.folder, "c", call("cancel_order", order_id="A1", reason=reason), **options)
    result = verified()
    assert result.code == 2
    assert f"not replayed: in 'c', {why}" in result.out
    learned = workbench.run("learn", workbench.folder)
    assert (learned.code, learned.out) == (2, "")
    assert why in learned.err


@pytest.mark.parametrize(
    "attributes",
    [
        {"openinference.span.kind": "TOOL", "tool.name": "cancel_order", "input.value": "%s"},
        {
            "traceloop.span.kind": "tool",
            "traceloop.entity.name": "cancel_order",
            "traceloop.entity.input": '{"args": [], "kwargs": %s}',
        },
    ],
)
def test_a_frameworks_trace_is_read_too(verified, attributes):
    arguments = json.dumps(CANCEL["arguments"])
    span = {
        "traceId": "a" * 32,
        "spanId": "b" * 16,
        "name": "cancel_order",
        "attributes": [
            {"key": key, "value": {"stringValue": value.replace("%s", arguments)}}
            for key, value in attributes.items()
        ],
    }
    assert (
        "✓ catches all"
        in verified(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})).out
    )


@pytest.mark.parametrize(
    ("answer", "recorded", "old"),
    [
        (lambda n: {"id": n}, {"id": 3}, 3),
        (lambda n: f"Opened T-{n}.", "Opened T-3.", "T-3"),
        (lambda n: json.dumps({"ticket": {"id": n}}), '{"ticket": {"id": 3}}', 3),
    ],
)
def test_later_calls_get_the_replays_id_but_a_quantity_stays(workbench, answer, recorded, old):
    got = []

    class Tickets:
        hours = None

        def get_hours(self):
            return {"hours": self.hours}

        def open_ticket(self):
            return answer(41)

        def book(self, ticket_id: int, hours: int):
            got.append((ticket_id, hours))
            self.hours = hours

    workbench.use(Tickets)
    workbench.learn([call("open_ticket", result=recorded), call("book", ticket_id=old, hours=3)])
    assert got[0] == (41 if old == 3 else "T-41", 3)
