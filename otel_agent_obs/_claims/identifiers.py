"""Finds the ids and paths that a sentence says were written, and that no write ever saw.

A word is taken for an id only if it is shaped like an argument of the writes: "A-2" is, where they
took "A-1". So no format of ids has to be known in advance.
"""

import mimetypes
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_agent_obs._claims import grammar
from otel_agent_obs._claims.vocabulary import stem, words_in_name
from otel_agent_obs._payload.canonical import decode
from otel_agent_obs._scopes.run import ToolRecord

Items = tuple[str, ...]  # what one verb acts on: one phrase, or each item of a list

_LONGEST = 260  # characters of an id or a path
_WORD = re.compile(r"[#~./\\]{0,3}\w(?:[\w./\\@+-]*\w)?")
_EXTENSION = re.compile(r"\w(\.[a-z][a-z0-9]*)$")
_MEASURE = re.compile(r"[\d.]+-?[a-z]+")  # 10am, 3rd, 500mg
_UNOPENED_OBJECT = re.compile(rb'"<\w+>"')  # as `encode` writes one whose fields it cannot see
_ID_KEY_ENDINGS = ("id", "ids", "number", "numbers")


class _Mention(NamedTuple):
    name: str  # in lower case, and with forward slashes
    shapes: frozenset[str]


def items_around(before: str, after: str) -> list[Items]:
    """The subject and the object of a verb, given the text on each side of it in lower case."""
    *earlier, subject = grammar.subject_parts(before)
    first, *later = grammar.object_parts(after)
    subjects, objects = [subject], [first]
    while earlier and _has_id(subject) and _rest_of_item(earlier[-1]) == "":
        subjects.append(earlier.pop())
    for part in later if _has_id(first) else ():
        if (rest := _rest_of_item(part)) is None or not grammar.continues_an_item(rest):
            break
        objects.append(part)
    return [tuple(items) for items in (subjects[::-1], objects) if _has_id(items[0])]


class Written:
    """What some writes were given, and what they answered."""

    def __init__(self, calls: Sequence[ToolRecord]) -> None:
        self._shapes: set[str] = set()
        self._names: set[str] = set()
        # A call that was not recorded whole may have had any id, so then none is accused.
        if all(map(_is_whole, calls)):
            for call in calls:
                self._add(call)
        self._paths = "".join(f"/{name}/\n" for name in self._names)
        self._words = set(re.findall(r"\w+", self._paths))

    def strangers(self, sentence: str, lists: Sequence[Items]) -> list[str]:
        """The ids in `lists` that the writes never saw, though the sentence says that they did."""
        if not self._shapes:
            return []
        names_a_right_one = any(map(self._has, self._ids_in(sentence.lower())))
        found: list[str] = []
        for items in lists:
            noun = _noun_before_number(items[0])
            by_item = [self._ids_in(item, noun) for item in items]
            if not names_a_right_one and not any(self._has(i) for ids in by_item for i in ids):
                found += (name for ids in by_item for name in ids)
            elif any(map(self._has, heads := [ids[0] for ids in by_item if ids])):
                found += (name for name in heads if not self._has(name))
        return list(dict.fromkeys(found))

    def _add(self, call: ToolRecord) -> None:
        for key, value in _leaves(decode(call.arguments_json or b"null")):
            self._names.update(names := _names_in(f"{key} {value}"))
            if value.isdigit():
                self._shapes |= _shapes_of_number_argument(call.tool, key, value)
            elif names and len(value) <= _LONGEST and _is_all_one_name(value, names[-1]):
                self._shapes |= _shapes(names[-1])
        for key, value in _leaves(decode(call.result_json or b"null")):
            self._names.update(_names_in(f"{key} {value}"))

    def _ids_in(self, text: str, noun: str = "") -> list[str]:
        return [
            name
            for name, shapes in _mentions(text, noun)
            if (shared := shapes & self._shapes)
            and not (shared == {"file"} and self._is_code(name))
        ]

    def _is_code(self, name: str) -> bool:
        """Whether it is more likely a name such as `calc.add`, where calc.py was written."""
        owner, dot, member = name.rpartition(".")
        return owner in self._words and dot + member not in mimetypes.types_map

    def _has(self, name: str) -> bool:
        """Either side may give a path's ending alone."""
        parts = name.split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        return not self._names.isdisjoint(endings) or f"/{name.strip('./')}/" in self._paths


def _is_whole(call: ToolRecord) -> bool:
    if call.arguments_json is None or call.result_json is None:
        return False
    return not _UNOPENED_OBJECT.search(call.result_json)


def _is_all_one_name(value: str, last: str) -> bool:
    """An argument that is prose lends no shape. A file's name may have blanks in it."""
    is_file = "\n" not in value and value.lower().endswith(last) and _EXTENSION.search(last)
    return bool(is_file or _WORD.fullmatch(value))


def _leaves(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text and number in some JSON, with the key that it stands under."""
    if isinstance(value, dict):
        for inner_key, item in value.items():
            yield inner_key, ""
            yield from _leaves(item, inner_key)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    elif value is not None:
        yield key, str(value)


def _names_in(text: str) -> list[str]:
    return [_name(word) for word in _WORD.findall(text.lower())]


def _name(word: str) -> str:
    return word.lstrip("#").replace("\\", "/")


def _mentions(text: str, noun: str = "") -> Iterator[_Mention]:
    """A number has no shape of its own. It is an id after "#", or after the name of its thing."""
    for word in _WORD.finditer(text):
        name = _name(word[0])
        if name.isdigit():
            marks = {"#"} if word[0].startswith("#") else set()
            yield _Mention(name, frozenset({stem(noun), *marks, *_length_of_number(name)}))
            continue
        noun = name
        if len(name) <= _LONGEST and not text.startswith("(", word.end()):
            yield _Mention(name, _shapes(name))


def _shapes(name: str) -> frozenset[str]:
    if name.isalpha() or name.startswith("//"):  # a word, or what is left of a URL
        return frozenset()
    if "@" in name:
        return frozenset({"email address"})
    if extension := _EXTENSION.search(name):
        # "e.g" and "response.status" are files only where an argument had such an extension.
        is_usual = len(extension[1]) <= len(".json") and len(name) > len("e.g")
        return frozenset({extension[1], *(["file"] if is_usual else [])})
    if not any(map(str.isalpha, name)) or _MEASURE.fullmatch(name):  # a date, an amount
        return frozenset()
    if "/" in name:
        return frozenset({f"{name.partition('/')[0]}/"})
    if not any(map(str.isdigit, name)):
        return frozenset()
    # "A-1" and "B-17" have their letters in the same places. Random ids have only their length.
    shapes = {re.sub(r"\d+", "9", re.sub(r"[^\W\d_]", "a", name))}
    if len(name) >= 6 and (name.isalnum() or len(re.findall(r"\d+", name)) > 1):
        shapes.add(re.sub(r"[^\W_]", "x", name))
    return frozenset(shapes)


def _shapes_of_number_argument(tool: str, key: str, number: str) -> set[str]:
    """Only its key tells an id from an amount: `order_id`, or the plain `id` of `cancel_order`."""
    *things, ending = words_in_name(key)
    if ending not in _ID_KEY_ENDINGS:
        return set()
    return {"#", *map(stem, things or words_in_name(tool)[1:]), *_length_of_number(number)}


def _length_of_number(number: str) -> list[str]:
    """A shorter number may as well be a count, a price or a year."""
    return [f"{len(number)} digits"] if len(number) >= 5 else []


def _noun_before_number(text: str) -> str:
    """In "orders 17 and 18" it is the noun of each number."""
    found = re.search(r"\b([a-z]+) #?\d+\b", text)
    return found[1] if found else ""


def _is_id(word: str) -> bool:
    return (name := _name(word)).isdigit() or bool(_shapes(name))


def _has_id(text: str) -> bool:
    return any(map(_is_id, _WORD.findall(text)))


def _rest_of_item(part: str) -> str | None:
    """What follows the id in "order A-2 for you". None if the part does not open with an id."""
    for word, _ in zip(_WORD.finditer(part), range(3), strict=False):
        if _is_id(word[0]):
            return part[word.end() :].strip(" \"'“”")
    return None
