"""Joins a stream's fragments into messages, in bounded memory.

Masks apply to the joined text, because a field's name and its value arrive in different chunks.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._payload.canonical import decode, encode
from otel_agent_obs._payload.cutting import CUT_MARK

PART_CHARACTERS = 64 * 1024
MAX_PARTS = 128


@dataclass(slots=True)
class _Growing:
    start: Part
    text: str = ""

    def joined(self) -> Part:
        start = self.start
        if not self.text:
            return start
        if start["type"] == "tool_call":
            return parts.tool_call(start.get("id"), start.get("name"), self.text)
        return {**start, "content": f"{start.get('content') or ''}{self.text}"}


class Transcript:
    """Each part has a place: the choice that it belongs to, and a slot that the API chooses."""

    def __init__(self) -> None:
        self.cut = False
        self.blocks = 0
        self.whole: object = None  # the reply itself, from an API that ends its stream with it
        self._parts: dict[tuple[int, Hashable], _Growing] = {}

    def begin(self, choice: int, slot: Hashable, block: object, convert: Convert) -> None:
        """Start a part from one of the API's own blocks, unless the slot has one."""
        if (choice, slot) not in self._parts and self._has_room():
            self.blocks += 1
            # A copy, because the SDK or the caller may go on to change the block.
            for part in parts.of_content([decode(encode(block))], convert):
                self._parts[choice, slot] = _Growing(part)

    def write(self, choice: int, slot: Hashable, kind: str, fragment: object) -> None:
        """Add to a part's text or, for a tool call, to its arguments."""
        if not fragment or not isinstance(fragment, str):
            return
        part = self._parts.get((choice, slot))
        if part is None:
            if not self._has_room():
                return
            part = self._parts[choice, slot] = _Growing({"type": kind})
        if len(part.text) <= PART_CHARACTERS:
            part.text += fragment
            if len(part.text) > PART_CHARACTERS:
                part.text, self.cut = part.text[:PART_CHARACTERS] + CUT_MARK, True

    def text(self) -> str:
        return "".join(part.text for part in self._parts.values())

    def messages(self, finish_reasons: Mapping[int, str]) -> list[Message]:
        choices: dict[int, list[Part]] = {choice: [] for choice in finish_reasons}
        for (choice, _), part in self._parts.items():
            choices.setdefault(choice, []).append(part.joined())
        if self.cut and len(self._parts) == MAX_PARTS:
            choices[max(choices)].append(parts.text(CUT_MARK))
        return [parts.answer(choices[n], finish_reasons.get(n)) for n in sorted(choices)]

    def _has_room(self) -> bool:
        full = len(self._parts) == MAX_PARTS
        self.cut |= full
        return not full
