"""Holds what a reply says of the world, such as "the tests pass", against the world itself."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from otel_agent_obs._claims import grammar
from otel_agent_obs._claims.finders import compiled
from otel_agent_obs._claims.sentences import sentences
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async

FactReader = Callable[[], object] | Callable[[re.Match[str]], object]
Facts = (
    Mapping[str, FactReader]
    | Mapping[re.Pattern[str], FactReader]
    | Mapping[str | re.Pattern[str], FactReader]
)


class Assertion(NamedTuple):
    """What a reply says of the world, and whether it is so."""

    pattern: str
    words: str  # those that the pattern matched
    question: str  # the words, if the function takes them: "a.py exists" is not "b.py exists"
    sentence: str
    holds: bool


class StatedFact:
    """One entry of `facts=`."""

    def __init__(self, pattern: str | re.Pattern[str], read: Callable[..., Any]) -> None:
        given = compiled("a key of facts", pattern)
        self._pattern = re.compile(given.pattern, given.flags | re.IGNORECASE)
        self._role = f"facts[{given.pattern!r}]"
        if not callable(read):
            raise TypeError(f"{self._role} must be a function that reads the world, not its answer")
        if is_async(read):
            raise TypeError(f"{self._role} cannot be async, since check_reply does not await")
        self._read = read
        self._takes_match = not _accepts(read)
        if self._takes_match and not _accepts(read, None):
            raise TypeError(f"{self._role} must take no arguments, or only the match")

    def assertions_in(self, text: str) -> Iterator[Assertion]:
        """The world is read once for each different thing that the text asserts."""
        asked: set[str] = set()
        for sentence in sentences(text):
            for match in self._asserted(sentence):
                question = match[0] if self._takes_match else ""
                if question not in asked:
                    asked.add(question)
                    holds = self._holds(match)
                    yield Assertion(self._pattern.pattern, match[0], question, sentence, holds)

    def _asserted(self, sentence: str) -> Iterator[re.Match[str]]:
        if not self._pattern.search(sentence):
            sentence = grammar.without_markup(sentence)
        return grammar.assertions(self._pattern, sentence)

    def _holds(self, match: re.Match[str]) -> bool:
        try:
            answer = self._read(match) if self._takes_match else self._read()
            if not inspect.isawaitable(answer):
                return bool(answer)
        except Exception as error:
            # The type alone, since the exception's text may be content.
            message = "%s raised %s, so the claim counts as not observed."
            faults.warn_once(message, self._role, type(error).__name__)
            return False
        if inspect.iscoroutine(answer):
            answer.close()
        raise TypeError(f"{self._role} gave an awaitable, and check_reply does not await")


def facts_in(facts: Facts | None) -> list[StatedFact]:
    if not isinstance(facts, Mapping | None):
        raise TypeError("facts maps patterns to functions: facts={'tests pass': tests_are_green}")
    return [StatedFact(pattern, read) for pattern, read in (facts or {}).items()]


def _accepts(function: Callable[..., Any], *arguments: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature to ask.
        pass
    return True
