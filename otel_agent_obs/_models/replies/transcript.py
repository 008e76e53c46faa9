"""Joins a stream's fragments into messages, in bounded memory.

Masks apply to the joined text, because a field's name and its value arrive in different chunks.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from otel_agent_obs._models.replies import parts
from otel_agent_obs._models.replies.fields import count, label, records
from otel_agent_obs._models.replies.parts import Convert, Message, Part
from otel_agent_obs._payload.canonical import decode, encode, parsed
from otel_agent_obs._payload.cutting import CUT_MARK

PART_CHARACTERS = 64 * 1024
MAX_PARTS = 128


@dataclass(slots=True)
class _Growing:
    start: Part
    text: str = ""

    def is_continued_by(self, id: str | None, name: str | None, fragment: str) -> bool:
        """Whether a piece of a tool call belongs to this one, going by more than its index."""
        own_id, own_name = self.start.get("id"), self.start.get("name")
        other_id = bool(id and own_id and id != own_id)
        if name and own_name and (name != own_name or other_id):
            return False
        # Some servers repeat the name with each fragment, and some give each fragment a new id.
        begins = other_id or bool(name and fragment.lstrip().startswith("{"))
        return not (begins and self.text.rstrip().endswith("}") and parsed(self.text) is not None)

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
        self._calls: dict[tuple[int, int | None], list[_Growing]] = {}  # by choice and index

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
        self._grow(part, fragment)

    def write_content(self, choice: int, slot: Hashable, content: object) -> None:
        """Add a fragment that is text, or a list of blocks of text and reasoning."""
        if isinstance(content, str):
            self.write(choice, (slot, "text"), "text", content)
            return
        for block in records(content):
            thought = block.get("thinking") or block.get("reasoning") or block.get("summary")
            self.write(choice, (slot, "reasoning"), "reasoning", parts.joined(thought))
            self.write(choice, (slot, "text"), "text", block.get("text"))

    def write_call(
        self, choice: int, index: object, id: object, name: object, arguments: object
    ) -> None:
        """Add a piece of a tool call. Many servers give parallel calls one index, or none."""
        id, name, place = label(id), label(name), (choice, count(index))
        fragment = encode(arguments).decode() if isinstance(arguments, dict) else arguments
        calls = self._calls.get(place, [])
        # The newest call at this index, unless the id says that an earlier one goes on.
        same = (call for call in reversed(calls) if id and call.start["id"] == id)
        call = next(same, calls[-1] if calls else None)
        if call is None or not call.is_continued_by(id, name, label(fragment) or ""):
            if not self._has_room():
                self._calls.pop(place, None)
                return
            call = _Growing(parts.tool_call(id, name, None))
            self._parts[choice, (place, len(self._parts))] = call
            self._calls[place] = [*calls, call]
        call.start |= {"id": call.start["id"] or id, "name": call.start["name"] or name}
        if isinstance(fragment, str):
            self._grow(call, fragment)

    def text(self) -> str:
        return "".join(part.text for part in self._parts.values())

    def messages(self, finish_reasons: Mapping[int, str]) -> list[Message]:
        choices: dict[int, list[Part]] = {choice: [] for choice in finish_reasons}
        for (choice, _), part in self._parts.items():
            choices.setdefault(choice, []).append(part.joined())
        if self.cut and len(self._parts) == MAX_PARTS:
            choices[max(choices)].append(parts.text(CUT_MARK))
        return [parts.answer(choices[n], finish_reasons.get(n)) for n in sorted(choices)]

    def _grow(self, part: _Growing, fragment: str) -> None:
        if len(part.text) <= PART_CHARACTERS:
            part.text += fragment
            if len(part.text) > PART_CHARACTERS:
                part.text, self.cut = part.text[:PART_CHARACTERS] + CUT_MARK, True

    def _has_room(self) -> bool:
        full = len(self._parts) == MAX_PARTS
        self.cut |= full
        return not full
