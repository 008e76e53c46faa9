"""`replaces` and `appends`: expectations for a tool that edits a text."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from otel_agent_obs._assessment.matching import DIFFERENT, SAME, UNCLEAR, Match, content_of
from otel_agent_obs._assessment.mismatches import MISSING, TextMismatch
from otel_agent_obs._assessment.sources import Misuse
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.expectation import Answer, Asked, Baseline, Expectation, Mark, Site
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import Filled
from otel_agent_obs._runtime.steps import not_awaitable

Source = str | Callable[..., Any]  # the name of an argument, or a function of the arguments
Pair = Sequence[str]
Found = tuple[tuple[str, ...], str | None] | None  # a text's key, if it has one, and the text

_TEXT = "text"  # the field of a mismatch
# Each old text that occurs more than once doubles the texts that may be right. Past this number of
# them, any result is taken for unclear.
_MAX_OUTCOMES = 16


def replaces(old: Source, new: Source | None = None, /) -> Expectation:
    """Expect the text that was read before the action, with one part replaced by another.

    The state is a text, or a mapping with one text field. Of several text fields, the one that is
    named as an argument counts. A mismatch shows where the texts part.

    The call is recorded as `changed`, with no verdict, if the old text was not there, if it was
    there more than once and the tool replaced the first or all, or if only line endings differ.

    Example:
        >>> files = {"run.sh": "echo PID > lock"}
        >>> @obs.check("file", read=lambda path: files[path], expect=obs.replaces("old", "new"))
        ... def edit(path, old, new):
        ...     files[path] = files[path].replace(old, new.replace("$$", "$"))
        >>> with obs.agent("coder"):
        ...     edit("run.sh", "PID", "$$")
        ...     print(obs.verdicts()[0].mismatches[0])
        text: expected "echo $$ > lock", read "echo $ > lock"

    Args:
        old: The name of the argument that has the old text, or a function that gives it and takes
            any of the arguments by name. Given alone, it is a function that gives pairs of old and
            new text, which apply in order.
        new: The name of the argument that has the new text, or a function that gives it.

    Raises:
        TypeError: A name is given alone, or a function is async. At decoration: no argument fills
            a name, or the check has no baseline.
    """
    if new is None and not callable(old):
        raise TypeError(
            "replaces takes the old and the new text, as in replaces('old_text', 'new_text'), "
            "or one function that gives pairs of them"
        )
    return Replaces([old] if new is None else [old, new])


def appends(text: Source, /) -> Expectation:
    """Expect the text that was read before the action, followed by another.

    White space may stand between the two, and a line break may follow. The state is as for
    `replaces`, and a state of None before the action counts as an empty text. If the tool trimmed
    white space from either text, the call is recorded as `changed`.

    Example:
        >>> note = {"text": "a year of notes"}
        >>> @obs.check("note", read=lambda: note, expect=obs.appends("line"))
        ... def add_line(line):
        ...     note["text"] = line
        >>> with obs.agent("notes"):
        ...     add_line("one more")
        ...     print(obs.verdicts()[0].status)
        not_observed

    Args:
        text: The name of the argument that has the text, or a function that gives it and takes any
            of the arguments by name.

    Raises:
        TypeError: The function is async. At decoration: no argument fills the name, or the check
            has no baseline.
    """
    return Appends([text])


class _TextEdit(Expectation):
    needs_baseline = relative = True

    def __init__(self, sources: list[Source]) -> None:
        self._kind = kind = type(self).__name__.lower()
        if not all(callable(each) or (isinstance(each, str) and each) for each in sources):
            raise TypeError(f"{kind} takes the names of arguments, or functions that give text")
        if any(map(is_async, sources)):
            raise TypeError(f"the functions that {kind} takes cannot be async")
        self.compared = [source for source in sources if isinstance(source, str)]
        self._sources: Sequence[Source] = sources

    def fitted(self, site: Site) -> Expectation:
        parameters, fitted = site.parameters, copy.copy(self)
        unknown = [name for name in self.compared if name not in parameters.names]
        if unknown and not parameters.takes_keywords:
            raise TypeError(
                f"{self._kind} names {unknown[0]!r}, which no argument fills. "
                f"Name an argument, or give a function for the text: lambda: {unknown[0]!r}"
            )
        fitted._sources = [
            Filled(self._kind, source, parameters) if callable(source) else source
            for source in self._sources
        ]
        functions = (source for source in fitted._sources if isinstance(source, Filled))
        fitted.names = [*self.compared, *(name for each in functions for name in each.names)]
        return fitted

    def mark(self, state: State, asked: Asked, before: Any) -> Mark:
        content_of(state)  # An error page is no baseline.
        return None

    def judge(self, state: State, asked: Asked, baseline: Baseline | None) -> Answer:
        assert baseline
        assert baseline.state
        values = [
            asked.filling.get(each) if isinstance(each, str) else not_awaitable(each(asked.filling))
            for each in self._sources
        ]
        # A function may give its pairs as a generator, and they are looked at more than once.
        values = [list(each) if isinstance(each, Iterator) else each for each in values]
        undecided = Answer(False, uncompared=tuple(self.names))
        old, new = self._texts(baseline.state, state, values)
        if old is None or new is None:
            faults.warn_once(
                "%s found no one text in the state, so it looked only for a change. "
                "Have read return the text itself.",
                self._kind,
            )
            return undecided
        (old_keys, before), (keys, after) = old, new
        expected, match = self._compare(before or "", after or "", values)
        if after is None:
            after, match = MISSING, DIFFERENT
        if match is DIFFERENT:
            mismatch = TextMismatch(_TEXT, expected, after)
            return Answer(False, mismatches=(mismatch,), paths={_TEXT: old_keys + keys})
        if match is not SAME:
            return undecided
        return Answer(True, already_met=after == before, moved=after != before)

    def _texts(self, was: State, now: State, values: list[Any]) -> tuple[Found, Found]:
        """Text that was parsed as JSON may be a file, or a record with the text in a field."""
        old, new = (self._text_of(content_of(each)) for each in (was, now))
        before, after = (each.text or each.value for each in (was, now))
        if (was.text or now.text) and isinstance(before, str | None) and isinstance(after, str):
            is_exact = self._compare(before or "", after, values)[1] is SAME
            if is_exact or self._edits_the_json(was, values):
                return ((), before), ((), after)
        return old, new

    def _edits_the_json(self, was: State, values: list[Any]) -> bool:
        """Whether the call cannot mean a field of the state, as where that was bare text."""
        return was.text is None and isinstance(was.value, str)

    def _compare(self, before: str, after: str, values: list[Any]) -> tuple[str, Match]:
        """The text that was expected, and how near `after` comes to it."""
        raise NotImplementedError

    def _text_of(self, content: Any) -> Found:
        """None if there is no telling which text is meant."""
        if content is None or isinstance(content, str):
            return (), content
        fields = content.items() if isinstance(content, dict) else ()
        keys = [key for key, value in fields if isinstance(value, str)]
        if len(keys) > 1:
            keys = [key for key in keys if key in self.names]
        return ((str(keys[0]),), content[keys[0]]) if len(keys) == 1 else None

    def sources(self, field: str) -> Collection[str]:
        return self.names

    @property
    def label(self) -> str:
        return f"{self._kind}({', '.join(self.names)})"


class Replaces(_TextEdit):
    def _edits_the_json(self, was: State, values: list[Any]) -> bool:
        """An old text such as `"port": 80` is in the JSON, and in none of its keys or values."""
        held = encode(was.value)
        return super()._edits_the_json(was, values) or any(
            old in (was.text or "") and encode(old)[1:-1] not in held for old, _ in _pairs(values)
        )

    def _compare(self, before: str, after: str, values: list[Any]) -> tuple[str, Match]:
        pairs = _pairs(values)
        if not pairs:
            return before, UNCLEAR
        expected, is_certain = before, True
        for old, new in pairs:
            if old not in expected:  # The tool may match more loosely, as by indentation.
                return expected, UNCLEAR
            is_certain &= expected.find(old) == expected.rfind(old)
            expected = expected.replace(old, new, 1)
        if is_certain and after == expected:
            return expected, SAME
        read = _with_plain_line_ends(after)
        may_be_right = any(
            count == _MAX_OUTCOMES or _with_plain_line_ends(outcome) == read
            for count, outcome in enumerate(_outcomes(before, pairs))
        )
        return expected, UNCLEAR if may_be_right else DIFFERENT


class Appends(_TextEdit):
    def _compare(self, before: str, after: str, values: list[Any]) -> tuple[str, Match]:
        [text] = values
        if not isinstance(text, str):
            raise Misuse(f"appends needs text, but the call gave it a {type(text).__name__}")
        added = after[len(before) :]
        endings = (text + line_end for line_end in ("", "\n", "\r\n"))
        is_added = any(added.endswith(e) and not added.removesuffix(e).strip() for e in endings)
        if after.startswith(before) and is_added:
            return before + text, SAME
        kept, read = _with_plain_line_ends(before).rstrip(), _with_plain_line_ends(after)
        rest = read[len(kept) :]
        if read.startswith(kept) and rest.strip() == _with_plain_line_ends(text).strip():
            return before + text, UNCLEAR
        # With the tool's own separator, so that the texts part where the fault is.
        gap = added[: len(added) - len(added.lstrip())] if after.startswith(before) else ""
        return before + (gap + text.lstrip() if gap else text), DIFFERENT


def _pairs(values: list[Any]) -> list[Pair]:
    given = [values] if len(values) == 2 else values[0]
    pairs = list(given) if isinstance(given, Iterable) else [given]
    for pair in pairs:
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not (is_pair and all(isinstance(text, str) for text in pair)):
            raise Misuse("replaces needs an old and a new text, but the call did not give it both")
    return pairs


def _outcomes(text: str, pairs: list[Pair]) -> Iterator[str]:
    """Each text that may result, where a tool replaces either the first occurrence or all."""
    pending = [(text, 0)]
    while pending:
        outcome, start = pending.pop()
        for following, (old, new) in enumerate(pairs[start:], start + 1):
            if outcome.count(old) > 1 and len(pending) < _MAX_OUTCOMES:
                pending.append((outcome.replace(old, new), following))
            outcome = outcome.replace(old, new, 1)
        yield outcome


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n")
