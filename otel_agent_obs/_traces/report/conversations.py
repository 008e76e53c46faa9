"""A model call's messages as turns to read, with each tool call beside its result."""

import json
from dataclasses import dataclass, replace
from typing import Any

from otel_agent_obs import _names as names
from otel_agent_obs._models.replies.fields import fields
from otel_agent_obs._traces.conventions import OUTPUT_KEYS, Kind
from otel_agent_obs._traces.report import messages
from otel_agent_obs._traces.report.records import Part, Turn
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.traces import Step, Trace

_SHORT_JSON = 60  # stays on one line


@dataclass(frozen=True, slots=True)
class Conversation:
    turns: tuple[Turn, ...]
    keys: set[str]  # the attributes that it shows
    replaces: set[str]  # the blocks of content that would say it all again


def conversations_in(trace: Trace) -> dict[int, Conversation]:
    """By the position of the step."""
    found = {}
    # A model asks for a tool before the result exists, so the trace is read from its end.
    later: dict[str, str] = {}
    for index in sorted(range(len(trace.steps)), key=lambda n: -trace.steps[n].span.start):
        step = trace.steps[index]
        if step.kind is Kind.TOOL:
            call_id, result = step.span.text(names.TOOL_CALL_ID), step.span.text(*OUTPUT_KEYS)
            if call_id and result:
                later[call_id] = readable(result)
        elif _may_converse(step) and (conversation := _conversation(step.span, later)):
            found[index] = conversation
    return found


def readable(value: object) -> str:
    """Text as it was written, and JSON laid out."""
    value = messages.parsed(value) if str(value).startswith(("{", "[", '"')) else value
    if isinstance(value, str):
        return value
    try:
        line = json.dumps(value, ensure_ascii=False)
        return line if len(line) <= _SHORT_JSON else json.dumps(value, ensure_ascii=False, indent=2)
    except (ValueError, TypeError, RecursionError):
        return "(too deep to show)"


def _may_converse(step: Step) -> bool:
    return step.kind is Kind.MODEL or names.INPUT_MESSAGES in step.span.attributes


def _conversation(span: Span, later: dict[str, str]) -> Conversation | None:
    sent, received = messages.sent(span), messages.received(span)
    if not (sent or received):
        return None
    history = _Turns()
    for message in sent.items if sent else ():
        history.add(message)
    history.open_calls.clear()
    for message in received.items if received else ():
        history.add(message)
    for call_id in [call_id for call_id, _, _ in history.open_calls if call_id in later]:
        history.answer(call_id, later[call_id])
    later |= history.results
    keys = {key for found in (sent, received) if found for key in found.keys}
    sides = {"Instructions": sent, "Input": sent, "Output": received}
    return Conversation(tuple(history.turns), keys, {side for side in sides if sides[side]})


class _Turns:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.open_calls: list[tuple[str, Turn, int]] = []  # the id, and where the call stands
        self.results: dict[str, str] = {}

    def add(self, message: Any) -> None:
        """A message that holds only the results of earlier calls makes no turn."""
        record = fields(message)
        role, name = str(record.get("role") or "…"), record.get("name")
        turn = Turn(f"{role} ({name})" if name and role != "tool" else role, [])
        parts = record.get("parts", message)
        for part in parts if isinstance(parts, list) else [parts]:
            self._add_part(turn, part)
        if turn.parts or not parts:
            self.turns.append(turn)

    def answer(self, call_id: str, result: str) -> bool:
        """Calls without ids, as Gemini's are, get their results in order."""
        for waiting in self.open_calls:
            if waiting[0] == call_id:
                _, turn, position = waiting
                turn.parts[position] = replace(turn.parts[position], result=result)
                self.open_calls.remove(waiting)
                return True
        return False

    def _add_part(self, turn: Turn, part: Any) -> None:
        record = fields(part)
        call_id, tool = str(record.get("id") or ""), str(record.get("name") or "")
        match record.get("type"):
            case "text" | "reasoning" | "thinking" as kind if "content" in record:
                kind = "text" if kind == "text" else "reasoning"
                turn.parts.append(Part(kind, str(record["content"])))
            case "tool_call":
                self.open_calls.append((call_id, turn, len(turn.parts)))
                turn.parts.append(Part("call", readable(record.get("arguments") or ""), tool))
            case "tool_call_response":
                result = readable(record.get("response", record.get("result")))
                if call_id:
                    self.results[call_id] = result
                if not self.answer(call_id, result):
                    turn.parts.append(Part("result", result, tool))
            case _:
                turn.parts.append(Part("text" if isinstance(part, str) else "data", readable(part)))
