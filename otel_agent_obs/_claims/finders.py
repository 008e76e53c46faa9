"""The three ways to find claims in a reply: by tool names, by patterns, or by a user's function."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from otel_agent_obs._claims.english import EnglishFinder
from otel_agent_obs._claims.grammar import Said
from otel_agent_obs._claims.sentences import sentences
from otel_agent_obs._runtime.steps import not_awaitable
from otel_agent_obs._runtime.validation import require_text

Pattern = str | re.Pattern[str]
Actions = Iterable[str] | Mapping[str, Pattern | Iterable[Pattern] | None]
Find = Callable[..., Iterable[tuple[str, str | Iterable[str]]]]


class Claim(NamedTuple):
    sentence: str
    tools: tuple[str, ...]  # those that it may mean, the likeliest first
    said: Said = Said.DEED


def tool_names(role: str, names: Iterable[str]) -> tuple[str, ...]:
    if not isinstance(names, Iterable):
        raise TypeError(f"{role} takes the names of tools, such as {role}=['refund']")
    listed = [names] if isinstance(names, str) else names
    return tuple(require_text(f"a tool's name in {role}", name) for name in listed)


def claims_in(
    text: str, actions: Actions, names: tuple[str, ...], find: Find | None
) -> Iterator[Claim]:
    if find is not None:
        given = actions if isinstance(actions, Collection) and names != (actions,) else list(names)
        yield from _checked(not_awaitable(find(text, given)), names)
        return
    patterns = _patterns(actions) if isinstance(actions, Mapping) else {}
    english = EnglishFinder(name for name in names if name not in patterns)
    for number, sentence in enumerate(sentences(text)):
        note = Said.STATE if number else Said.DEED
        found = [(t, note if said is Said.NOTE else said) for t, said in english.claims(sentence)]
        if fits := [name for name in patterns if any(p.search(sentence) for p in patterns[name])]:
            meant = [(*fits, *tools) for tools, _ in found] or [tuple(fits)]
            found = [(tools, Said.DEED) for tools in meant]
        yield from (Claim(sentence, *each) for each in dict.fromkeys(found))


def _patterns(
    actions: Mapping[str, Pattern | Iterable[Pattern] | None],
) -> dict[str, list[re.Pattern[str]]]:
    """A tool with no pattern is left to the English finder."""
    return {
        name: [
            _compiled(name, p) for p in ([given] if isinstance(given, str | re.Pattern) else given)
        ]
        for name, given in actions.items()
        if given
    }


def _compiled(name: str, pattern: Pattern) -> re.Pattern[str]:
    try:
        return pattern if isinstance(pattern, re.Pattern) else re.compile(pattern, re.IGNORECASE)
    except (re.error, TypeError) as error:
        raise ValueError(f"actions[{name!r}] is not a regular expression: {error}") from None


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
            yield Claim(sentence, tools)
