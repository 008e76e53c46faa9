"""The three ways to find claims in a reply: by tool names, by patterns, or by a user's function."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from otel_agent_obs._claims.english import EnglishFinder, ToolUse
from otel_agent_obs._claims.grammar import Said, without_markup
from otel_agent_obs._claims.identifiers import Items, items_around
from otel_agent_obs._claims.sentences import sentences
from otel_agent_obs._runtime.steps import not_awaitable
from otel_agent_obs._runtime.validation import require_text

Pattern = str | re.Pattern[str]
Actions = Iterable[str] | Mapping[str, Pattern | Iterable[Pattern] | None]
Find = Callable[..., Iterable[tuple[str, str | Iterable[str]]]]


class Claim(NamedTuple):
    sentence: str
    tools: tuple[str, ...]  # those that it may mean, the likeliest first
    said: Said
    about: list[Items]  # the phrases with ids in them that its verbs act on


def tool_names(role: str, names: Iterable[str]) -> tuple[str, ...]:
    if not isinstance(names, Iterable):
        raise TypeError(f"{role} takes the names of tools, such as {role}=['refund']")
    listed = [names] if isinstance(names, str) else names
    return tuple(require_text(f"a tool's name in {role}", name) for name in listed)


def claims_in(
    text: str, actions: Actions, names: tuple[str, ...], find: Find | None, used: ToolUse
) -> Iterator[Claim]:
    if find is not None:
        given = actions if isinstance(actions, Collection) and names != (actions,) else list(names)
        yield from _checked(not_awaitable(find(text, given)), names)
        return
    patterns = _patterns(actions) if isinstance(actions, Mapping) else {}
    english = EnglishFinder((name for name in names if name not in patterns), used)
    for number, sentence in enumerate(sentences(text)):
        note = Said.STATE if number else Said.DEED
        fits = {
            name: match
            for name in patterns
            for p in patterns[name]
            if (match := p.search(sentence))
        }
        found: defaultdict[tuple[tuple[str, ...], Said], list[Items]] = defaultdict(list)
        for tools, said, items in english.claims(sentence):
            how = Said.DEED if fits else note if said is Said.NOTE else said
            found[(*fits, *tools), how] += items
        if fits and not found:
            start = min(match.start() for match in fits.values())
            found[tuple(fits), Said.DEED] = _items_at(sentence, start)
        yield from (Claim(sentence, tools, said, about) for (tools, said), about in found.items())


def _items_at(sentence: str, position: int) -> list[Items]:
    sides = sentence[:position], sentence[position:]
    return items_around(*(without_markup(side).lower() for side in sides))


def _patterns(
    actions: Mapping[str, Pattern | Iterable[Pattern] | None],
) -> dict[str, list[re.Pattern[str]]]:
    """A tool with no pattern is left to the English finder."""
    return {
        name: [
            compiled(f"actions[{name!r}]", p)
            for p in ([given] if isinstance(given, str | re.Pattern) else given)
        ]
        for name, given in actions.items()
        if given
    }


def compiled(role: str, pattern: Pattern) -> re.Pattern[str]:
    try:
        return pattern if isinstance(pattern, re.Pattern) else re.compile(pattern, re.IGNORECASE)
    except (re.error, TypeError) as error:
        raise ValueError(f"{role} is not a regular expression: {error}") from None


def _checked(found: Iterable[object], names: tuple[str, ...]) -> Iterator[Claim]:
    for pair in found:
        match pair:
            case (str(sentence), str() | list() | tuple() | set() | frozenset() as meant):
                tools = tool_names("find's answer", meant)
            case _:
                raise TypeError("find must return pairs such as ('It is refunded.', ['refund'])")
        if unknown := set(tools) - set(names):
            raise ValueError(f"find named {min(unknown)!r}, which is not among actions")
        if tools:
            yield Claim(sentence, tools, Said.DEED, _items_at(sentence, 0))
