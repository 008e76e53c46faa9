"""Where each error, denial or cancellation in a trace began, and which of them ended the run.

Libraries record a failure in two ways. One that records exceptions marks every span that the
exception passes through. Another puts a bare status on one or two spans, and none on those between
and above them, so that a run which crashed has a root that looks well.
"""

import ast
from collections import defaultdict
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from otel_agent_obs import _names as names
from otel_agent_obs._traces.approvals import is_wait
from otel_agent_obs._traces.conventions import Kind, error_type, outcome_of
from otel_agent_obs._traces.spans import Span
from otel_agent_obs._traces.traces import Step, Trace

_OUTCOMES = ("error", "denied", "cancelled")
_LONGEST_LITERAL = 10_000


class Failures:
    """Steps are known by their positions in the trace."""

    def __init__(self, trace: Trace) -> None:
        steps = self._steps = trace.steps
        children: defaultdict[int | None, list[int]] = defaultdict(list)
        for index, step in enumerate(steps):
            children[step.parent].append(index)

        self.sources: dict[int, int] = {}  # of a step that only passed a failure on
        began: dict[int, int] = {}
        # For each step, the failures that may have been its end, even if it recorded none.
        endings: list[list[int]] = [[] for _ in steps]
        for index in reversed(range(len(steps))):
            below = [failure for child in children[index] for failure in endings[child]]
            last_start = _last_start(steps[index], [steps[child] for child in children[index]])
            # Work that began after a failure shows that the failure was handled.
            unhandled = [n for n in below if steps[n].span.end >= last_start]
            if _has_failed(steps[index]):
                endings[index], began[index] = [index], index
                if (source := self._source(steps[index], below, unhandled)) is not None:
                    self.sources[index], began[index] = source, began[source]
            elif _may_hide_a_failure(steps[index]):
                endings[index] = unhandled

        # The steps whose end is the end of a run.
        tops = _tops(steps)
        agents = (top for top in tops if steps[top].kind is Kind.AGENT)
        self._crashes = {top: [n for n in endings[top] if _is_a_crash(steps[n])] for top in agents}
        self.tops = list(dict.fromkeys(chain(tops, *self._crashes.values())))
        self.fatal = {began[index] for index in self.tops if index in began}
        self.fatal_path = {index for index, origin in began.items() if origin in self.fatal}
        # A tool that raises to say no has not failed, unless nobody caught it.
        self.declined = {step.parent for step in steps if _is_declined(step)}
        self.origins = set(began.values()) - (self.declined - self.fatal)
        self._types: dict[int, str] = {}
        for index, origin in began.items():
            if kind := error_type(steps[index].span):
                self._types.setdefault(origin, kind)

    def ended_in_error(self, top: int) -> bool:
        """Whether the run that begins at this step did, even if the step itself looks well."""
        ends = top, *self._crashes.get(top, ())
        return any(outcome_of(self._steps[index].span) == "error" for index in ends)

    def error(self, index: int) -> str:
        """A step's error in words. Its type may have been recorded only by a span further up."""
        span = self._steps[index].span
        kind = (error_type(span) or self._types.get(index, "")).rpartition(".")[2]
        return ": ".join(filter(None, [kind, *_message(span)]))

    def _source(self, step: Step, below: list[int], unhandled: list[int]) -> int | None:
        """The failure below that this step only passed on."""
        steps = self._steps
        # A crash is worded anew by whoever reports it, so its words need not match.
        possible = [n for n in unhandled if _is_a_crash(steps[n]) or _may_be_one(step, steps[n])]
        if possible:
            # Of calls that ran side by side, the first to fail has the others cancelled.
            return min(possible, key=lambda n: steps[n].span.end)
        # With the same message it is the same failure, though some clean-up ran in between.
        worded = (n for n in below if _message(step.span).why and _message(steps[n].span).why)
        repeated = (n for n in worded if _may_be_one(step, steps[n]))
        return max(repeated, key=lambda n: steps[n].span.end, default=None)


class _Message(NamedTuple):
    what: str  # a library's heading, such as "Error running tool"
    why: str


def _message(span: Span) -> _Message:
    raised = (event.attributes.get(names.EXCEPTION_MESSAGE) for event in span.events)
    text = str(next(filter(None, raised), span.status_message))
    heading, _, rest = text.partition(": ")
    # The OpenAI Agents SDK's errors are a heading and a dict. They arrive as Python's repr.
    match _literal(text), _literal(rest):
        case {"message": what, "data": data}, _:
            return _with_data(str(what), data)
        case _, dict(data) if not error_type(span):
            return _with_data(heading, data)
    if rest == "None":
        return _Message("", heading)
    # Many libraries begin a status with the error's type, which is shown anyway.
    return _Message("", rest if rest and (error_type(span) or "").endswith(heading) else text)


def _with_data(what: str, data: object) -> _Message:
    match data:
        case {"error": why} | {"message": why}:
            return _Message(what, str(why))
        case dict() if data:
            details = ", ".join(f"{key}={value}" for key, value in data.items())
            return _Message("", f"{what} ({details})")
    return _Message("", what)


def _literal(text: str) -> object:
    if text.startswith("{'") and len(text) <= _LONGEST_LITERAL:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(text)
    return None


def _has_failed(step: Step) -> bool:
    """A pause is no failure. Nor is a span that only repeats a verdict, or the gate's denial."""
    ended = outcome_of(step.span)
    if step.kind is Kind.CHECK or (is_wait(step.span) and ended == "denied"):
        return False
    return ended in _OUTCOMES or (step.span.failed and ended != "paused")


def _may_hide_a_failure(step: Step) -> bool:
    """Our own spans always say how they ended, and a call that looks well has returned."""
    is_a_call = step.kind in (Kind.TOOL, Kind.MODEL)
    return not is_a_call and names.OUTCOME not in step.span.attributes


def _is_a_crash(step: Step) -> bool:
    """Whether a failed step is an agent, or a turn of one, and has only a bare status."""
    is_bare = not error_type(step.span) and names.OUTCOME not in step.span.attributes
    return is_bare and step.kind in (Kind.AGENT, Kind.STEP)


def _is_declined(step: Step) -> bool:
    return step.finding is not None and step.finding.kind == names.DECLINED


def _last_start(step: Step, children: list[Step]) -> int:
    """When the last work began inside a step. What `obs.resume` added later does not count."""
    starts = (child.span.start for child in children if child.kind is not Kind.CHECK)
    return max((start for start in starts if start < step.span.end), default=0)


def _tops(steps: tuple[Step, ...]) -> list[int]:
    """The roots, and the outermost agents: a server may answer 200 for an agent that crashed."""
    in_agent: list[bool] = []
    tops = []
    for index, step in enumerate(steps):
        inside = step.parent is not None and in_agent[step.parent]
        in_agent.append(inside or step.kind is Kind.AGENT)
        if step.span.parent_id is None or (step.kind is Kind.AGENT and not inside):
            tops.append(index)
    return tops


def _may_be_one(outer: Step, inner: Step) -> bool:
    """Libraries record one exception differently: with or without its module, type or message."""
    spans = outer.span, inner.span
    types = {name.rpartition(".")[2] for name in map(error_type, spans) if name}
    shorter, longer = sorted((_message(span).why for span in spans), key=len)
    return len(set(map(outcome_of, spans))) == 1 and len(types) < 2 and shorter in longer
