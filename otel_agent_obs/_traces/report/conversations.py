"""A model call's messages as turns to read, with each tool call beside its result."""

import json
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from otel_agent_obs import _names as names
from otel_agent_obs._assessment.counting import KIND_KEYS
from otel_agent_obs._models.replies.fields import fields
from otel_agent_obs._traces.conventions import OUTPUT_KEYS, Kind, outcome_of, tool_name
from otel_agent_obs._traces.report import messages
from otel_agent_obs._traces.report.records import Part, Turn
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.traces import Step, Trace

_SHORT_JSON = 60  # stays on one line
_EMBEDDING_KINDS = ("embeddings", "embedding")


@dataclass(frozen=True, slots=True)
class Conversation:
    turns: tuple[Turn, ...]
    keys: set[str]  # the attributes that it shows
    replaces: set[str]  # the blocks of content that would say it all again


class _Result(NamedTuple):
    """What a tool answered. Some APIs give it no id, and others no name."""

    call_id: str
    tool: str
    text: str
    is_error: bool


def conversations_in(trace: Trace) -> dict[int, Conversation]:
    """By the position of the step."""
    found = {}
    # A model asks for a tool before the result exists, so the trace is read from its end.
    by_id: dict[str, _Result] = {}
    next_calls: list[_Result] = []  # the tool calls up to the next model call, the last first
    for index in sorted(range(len(trace.steps)), key=lambda n: -trace.steps[n].span.start):
        step = trace.steps[index]
        if step.kind is Kind.TOOL and (result := _result_of(step.span)):
            if result.call_id:
                by_id[result.call_id] = result
            elif step.is_tool_call:
                next_calls.append(result)
        elif _may_converse(step) and (turns := _conversation(step.span, by_id, next_calls)):
            found[index], next_calls = turns, []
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


def _result_of(tool: Span) -> _Result | None:
    is_error = outcome_of(tool) in ("error", "denied")
    text = tool.text(*OUTPUT_KEYS) or (tool.status_message if is_error else "")
    call_id = tool.text(names.TOOL_CALL_ID) or ""
    return _Result(call_id, tool_name(tool), readable(text), is_error) if text else None


def _may_converse(step: Step) -> bool:
    if (step.span.text(names.OPERATION, *KIND_KEYS) or "").lower() in _EMBEDDING_KINDS:
        return False
    return step.kind is Kind.MODEL or names.INPUT_MESSAGES in step.span.attributes


def _conversation(
    span: Span, by_id: dict[str, _Result], next_calls: list[_Result]
) -> Conversation | None:
    sent, received = messages.sent(span), messages.received(span)
    if not (sent or received):
        return None
    history = _Turns(by_id)
    for message in sent.items if sent else ():
        history.add(message)
    history.open_calls.clear()
    for message in received.items if received else ():
        history.add(message)
    known = [by_id[call.call_id] for call in history.open_calls if call.call_id in by_id]
    for result in (*known, *reversed(next_calls)):
        history.answer(result)
    keys = {key for found in (sent, received) if found for key in found.keys}
    sides = {"Instructions": sent, "Input": sent, "Output": received}
    return Conversation(tuple(history.turns), keys, {side for side in sides if sides[side]})


class _OpenCall(NamedTuple):
    call_id: str
    tool: str
    turn: Turn
    position: int  # among the turn's parts


class _Turns:
    """Builds turns from messages. `by_id` has the trace's results, and gains any in a message."""

    def __init__(self, by_id: dict[str, _Result]) -> None:
        self.turns: list[Turn] = []
        self.open_calls: list[_OpenCall] = []
        self._by_id = by_id

    def add(self, message: Any) -> None:
        """A message that holds only the results of earlier calls makes no turn."""
        record = fields(message)
        role, name = str(record.get("role") or "…"), record.get("name")
        turn = Turn(f"{role} ({name})" if name and role != "tool" else role, [])
        parts = record.get("parts", message)
        for part in parts if isinstance(parts, list) else [parts]:
            self._add_part(turn, part, str(name or "") if role == "tool" else "")
        if turn.parts or not parts:
            self.turns.append(turn)

    def answer(self, result: _Result) -> bool:
        """Put a result beside its call. One that could be of several tools is left unpaired."""
        calls = [call for call in self.open_calls if _may_answer(result, call)]
        if len({call.tool for call in calls}) != 1:
            return False
        call = calls[0]  # One tool's results come in the order of its calls.
        part = call.turn.parts[call.position]
        call.turn.parts[call.position] = replace(part, result=result.text, is_error=result.is_error)
        self.open_calls.remove(call)
        return True

    def _add_part(self, turn: Turn, part: Any, speaker: str) -> None:
        record = fields(part)
        call_id, tool = str(record.get("id") or ""), str(record.get("name") or speaker)
        match record.get("type"):
            case "text" | "reasoning" | "thinking" as kind if "content" in record:
                kind = "text" if kind == "text" else "reasoning"
                turn.parts.append(Part(kind, str(record["content"])))
            case "tool_call":
                self.open_calls.append(_OpenCall(call_id, tool, turn, len(turn.parts)))
                turn.parts.append(Part("call", readable(record.get("arguments") or ""), tool))
            case "tool_call_response":
                text = readable(record.get("response", record.get("result")))
                known = self._by_id.get(call_id)
                is_error = record.get("is_error") is True or bool(known and known.is_error)
                result = _Result(call_id, tool, text, is_error)
                if call_id:
                    self._by_id[call_id] = result
                if not self.answer(result):
                    turn.parts.append(Part("result", text, tool, is_error=is_error))
            case _:
                turn.parts.append(Part("text" if isinstance(part, str) else "data", readable(part)))


def _may_answer(result: _Result, call: _OpenCall) -> bool:
    if result.call_id and call.call_id:
        return result.call_id == call.call_id
    return result.tool in ("", call.tool)
