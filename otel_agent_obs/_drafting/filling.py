"""Fills a read's parameters from a write's arguments."""

from collections.abc import Iterator
from dataclasses import dataclass

from otel_agent_obs._drafting import vocabulary as english
from otel_agent_obs._drafting.meaning import Meaning, is_identifier, nouns_of
from otel_agent_obs._drafting.printing import is_python_name
from otel_agent_obs._drafting.tool_lists import Parameter
from otel_agent_obs._drafting.vocabulary import VERBS, Act, stem, words

_NUMBERS = frozenset({"integer", "number", "float"})
_RECIPIENTS = frozenset({"recipient", "to"})
_PEOPLE = frozenset({"user", "username"})
_DESTINATIONS = frozenset({"destination", "dest", "dst", "target", "new", "to"})


@dataclass(frozen=True, slots=True)
class Fill:
    """What one of the read's parameters is given."""

    parameter: str
    source: str | None  # the write's parameter, or None if the read is given `choice`
    choice: str | None = None  # one of the values that the read allows, or else a null
    searched: bool = False  # The read takes it as text to search for.


def fills(read: Meaning, write: Meaning) -> list[Fill] | None:
    """None if the read requires something that the write may not have."""
    found = []
    for parameter in read.tool.parameters:
        if parameter.always_given:
            if not (fill := next(_ways(parameter, read, write), None)):
                return None
            found.append(fill)
        elif _narrows(parameter, read, write):
            found.append(Fill(parameter.name, parameter.name))
        elif parameter.required:
            if not _can_be_keyword(parameter.name):
                return None
            found.append(Fill(parameter.name, None))
    return found


def is_origin(name: str) -> bool:
    """As `from_account` is, in a transfer."""
    return words(name)[:1] in (["from"], ["source"])


def is_destination(name: str) -> bool:
    return not _DESTINATIONS.isdisjoint(words(name)[:1])


def _narrows(optional: Parameter, read: Meaning, write: Meaning) -> bool:
    """Whether it says where to look, as `project_id` does, or the `range` of `read_range`.

    Any other optional parameter may be a filter, such as `status`, which would hide the change.
    """
    is_shared = any(p.name == optional.name and _fits(p, optional) for p in write.tool.parameters)
    places = english.PLACES | ({read.head} if read.head == write.head else set())
    return is_shared and not places.isdisjoint(map(stem, words(optional.name)[-1:]))


def _ways(wanted: Parameter, read: Meaning, write: Meaning) -> Iterator[Fill]:
    """Each way to fill a required parameter, from the best to the worst."""
    given = [p.name for p in write.tool.parameters if p.always_given and _fits(p, wanted)]
    # Given the write's SQL, a "read" might well run it.
    given = [name for name in given if english.CODE.isdisjoint(words(name))]
    if wanted.name in given:
        yield Fill(wanted.name, wanted.name)
    if not _can_be_keyword(wanted.name):
        return
    given = list(filter(is_python_name, given))
    aliases = (name for name in given if _is_alias(wanted.name, name, read, write))
    yield from (Fill(wanted.name, name) for name in aliases)
    if write.act in (Act.CREATE, Act.ISSUE) and _is_search_text(wanted.name):
        for title in english.TITLES:
            titles = (name for name in given if _is_about(name, title, write))
            yield from (Fill(wanted.name, name, searched=True) for name in titles)
    choices = [choice for choice in wanted.choices if isinstance(choice, str)]
    if choices := [choice for choice in choices if VERBS.get(choice) is Act.GET] or choices:
        yield Fill(wanted.name, None, choices[0])


def _is_alias(wanted: str, given: str, read: Meaning, write: Meaning) -> bool:
    one, other = words(wanted), words(given)
    if not (one and other):
        return False
    if one == other or (wanted in _PEOPLE and given in _RECIPIENTS):
        return True
    if write.act is Act.MOVE and one[-1] == "path":
        return is_destination(given) and other[1:] in ([], ["path"])
    if write.act is Act.ISSUE and is_origin(given):
        return one in (other[1:], [*other[1:], "id"])
    # `get_order(id)` beside `cancel(order_id)`, and `get(order_id)` beside `cancel_order(id)`.
    return is_identifier(wanted) and (
        (len(one) == 1 and _is_about(given, one[0], read if read.head else write))
        or (len(other) == 1 and _is_about(wanted, other[0], write))
    )


def _is_about(name: str, last_word: str, tool: Meaning) -> bool:
    """Whether this is the tool's own `id`, say, under that name or as `order_id`."""
    parts = words(name)
    return parts[-1:] == [last_word] and (len(parts) == 1 or tool.head in nouns_of(name))


def _is_search_text(name: str) -> bool:
    return any(stem(word) in english.SEARCH_TEXT for word in words(name))


def _fits(given: Parameter, wanted: Parameter) -> bool:
    if wanted.choices and not (given.choices and all(c in wanted.choices for c in given.choices)):
        return False
    both = given.types and wanted.types
    return not both or given.types <= wanted.types or given.types | wanted.types <= _NUMBERS


def _can_be_keyword(name: str) -> bool:
    return is_python_name(name) and name != "absent"  # That one is `read_tool`'s own.
