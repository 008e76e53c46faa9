"""A pytest plugin: the `agent_trace` fixture, with which a test fails on a false success.

pytest imports this in every suite, so the SDK is imported only once the fixture is used.
"""

from __future__ import annotations

import functools
import json
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest
from opentelemetry import trace

from otel_agent_obs import _names
from otel_agent_obs._assessment.mismatches import Mismatch, in_words
from otel_agent_obs._assessment.records import Verdict
from otel_agent_obs._checks.witness import Witnessed, witness
from otel_agent_obs._payload.secrets import MASK
from otel_agent_obs._scopes.settings import settings

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.sdk.trace import ReadableSpan, Span, TracerProvider

    from otel_agent_obs._projection.processor import Projecting

__all__ = ["AgentTrace", "agent_trace"]

_CORRELATION_ID = _names.ACTION + "correlation_id"


class AgentTrace:
    """What one test has done so far. The `agent_trace` fixture gives it.

    Example:
        >>> def test_a_refund(agent_trace):
        ...     orders = {"A-17": "paid"}
        ...     with obs.check("order", read=lambda: orders["A-17"], expect="refunded"):
        ...         orders["A-17"] = "refunded"
        ...     agent_trace.assert_observed()
    """

    def __init__(self, spans: list[ReadableSpan], witnessed: Witnessed) -> None:
        self._spans = spans
        self._witnessed = witnessed

    def __repr__(self) -> str:
        from otel_agent_obs._traces.wording import count

        spans, verdicts = count(len(self._spans), "span"), count(len(self.verdicts), "verdict")
        return f"<AgentTrace: {spans}, {verdicts}>"

    @property
    def spans(self) -> list[ReadableSpan]:
        """The spans that have ended, in that order, as the transparent view shows them."""
        return list(self._spans)

    @property
    def verdicts(self) -> list[Verdict]:
        """Every verdict from the test's runs, threads and tasks, less those replaced by a later."""
        return [verdict for verdict, _ in self._observations()]

    def tree(self) -> str:
        """The test's traces as text, as `otel-agent-obs show` prints them."""
        from otel_agent_obs._traces import traces_from_sdk, tree_text

        return "\n\n".join(map(tree_text, traces_from_sdk(self.spans))) or "No span has ended."

    def assert_observed(
        self, *, min_observed: float | None = None, fail_on_unchecked: bool = False
    ) -> None:
        """Fail, printing the tree, unless a check ran and every verdict is observed.

        The findings `declined` and `changed` are not verdicts. Only `min_observed` fails on them.

        Args:
            min_observed: A percentage, such as 90. Also fail if a smaller share of the writes was
                observed, or if there were no writes.
            fail_on_unchecked: Also fail on a tool call that has no check and is not read-only.

        Raises:
            AssertionError: With a line for each failure, and the tree.
            TypeError: `min_observed` is not a number.
            ValueError: `min_observed` is not from 0 to 100, or looks like a fraction, as 0.9 does.
        """
        __tracebackhide__ = True
        from otel_agent_obs._traces import traces_from_sdk
        from otel_agent_obs._traces.wording import printable, shortfall
        from otel_agent_obs._traces.writes import WriteCounts

        if min_observed is not None:
            _require_percent(min_observed)
        traces = traces_from_sdk(self.spans)
        observations = self._observations()
        steps = [step for found in traces for step in found.steps]
        problems = [_failure(*pair) for pair in observations if pair[0].status != "observed"]
        if not (observations or self._witnessed.findings or any(step.finding for step in steps)):
            problems.append("no verdict, so nothing was verified: no obs.check or obs.observe ran")
        if fail_on_unchecked:
            problems += (f"{_names.UNCHECKED} {step.span.name}" for step in steps if step.unchecked)
        writes = sum((found.writes for found in traces), WriteCounts())
        if min_observed is not None and not writes.reaches(min_observed):
            problems.append(shortfall(writes, min_observed))
        if problems:
            raise AssertionError("\n".join([*map(printable, problems), "", self.tree()]))

    def _observations(self) -> list[tuple[Verdict, ReadableSpan | None]]:
        """Each verdict that stands, with its span. A sampler must not be able to hide a bad one."""
        unmatched: defaultdict[object, deque[Verdict]] = defaultdict(deque)
        for verdict in list(self._witnessed):
            unmatched[_identity(verdict)].append(verdict)
        found: list[tuple[Verdict, ReadableSpan | None]] = []
        for span in self.spans:
            if {_names.CHECK, _names.VERDICT} <= (span.attributes or {}).keys():
                read = _verdict_in(span.attributes)
                same = unmatched[_identity(read)]
                found.append((same.popleft() if same else read, span))
        found += ((verdict, None) for verdicts in unmatched.values() for verdict in verdicts)
        finished = {(v.correlation_id, v.check) for v, _ in found if v.final}
        return [
            (v, span) for v, span in found if v.final or (v.correlation_id, v.check) not in finished
        ]


def _require_percent(limit: object) -> None:
    if isinstance(limit, bool) or not isinstance(limit, int | float):
        raise TypeError(f"min_observed takes a percentage, such as 90, not {limit!r}")
    if not 0 <= limit <= 100:
        raise ValueError(f"min_observed is a percentage from 0 to 100, not {limit!r}")
    if 0 < limit <= 1:
        raise ValueError(
            f"min_observed is a percentage, so {limit} would let nearly any run pass. "
            f"For {limit:.0%}, write {limit * 100:.0f}"
        )


def _identity(verdict: Verdict) -> object:
    return verdict.correlation_id, verdict.status, verdict.reason, verdict.final


def _failure(verdict: Verdict, span: ReadableSpan | None) -> str:
    from otel_agent_obs._traces import remarks, sdk

    if span is not None:
        check, notes = str(verdict.check), remarks.notes(sdk.span_from(span))
    else:
        check = "(not sampled)"
        notes = [f"({in_words(verdict.mismatches)})"] if verdict.mismatches else []
    return "  ".join(
        [f"{_names.observation_name(verdict.status, check)}: {verdict.reason}", *notes]
    )


@pytest.fixture
def agent_trace() -> Iterator[AgentTrace]:
    """The spans and verdicts of this test. `assert_observed()` fails on a false success.

    Example:
        >>> def test_the_reply(agent_trace):
        ...     with obs.agent("support"):
        ...         obs.check_reply("I have refunded your order.", actions=["refund"])
        ...     assert [v.reason for v in agent_trace.verdicts] == ["claim_without_call"]
    """
    from otel_agent_obs._configure.installation import install

    spans: list[ReadableSpan] = []
    recorders = _recorders_on(install().provider)
    recorder = _recorder(spans)
    recorders.append(recorder)
    try:
        with witness(claims=True, later=True) as witnessed:
            yield AgentTrace(spans, witnessed)
    finally:
        recorders.remove(recorder)
        recorder.shutdown()


@functools.lru_cache(maxsize=1)
def _recorders_on(provider: TracerProvider) -> list[Projecting]:
    """A provider cannot give up a processor, so one stays and serves each test's recorder."""
    from opentelemetry.sdk.trace import SpanProcessor

    recorders: list[Projecting] = []

    class Relay(SpanProcessor):
        def on_start(self, span: Span, parent_context: Context | None = None) -> None:
            for recorder in tuple(recorders):
                recorder.on_start(span, parent_context)

        def on_end(self, span: ReadableSpan) -> None:
            for recorder in tuple(recorders):
                recorder.on_end(span)

        def force_flush(self, timeout_millis: int = 30_000) -> bool:
            return True

    provider.add_span_processor(Relay())
    return recorders


def _recorder(spans: list[ReadableSpan]) -> Projecting:
    """A processor that fills `spans`, leaving out whatever an earlier test left running."""
    from otel_agent_obs._projection.processor import Projecting
    from otel_agent_obs._projection.projector import Projector
    from otel_agent_obs._projection.span_data import Ended, readable

    # Another fixture or plugin may have put the test inside a span.
    enclosing = trace.get_current_span().get_span_context().trace_id
    own: set[int] = set()

    class Recorder(Projecting):
        def on_start(self, span: Span, parent_context: Context | None = None) -> None:
            above = span.parent
            if not above or above.is_remote or above.span_id in own or above.trace_id == enclosing:
                own.add(span.context.span_id)
                # The test may have called `configure` by now.
                self.use(Projector("transparent", display=settings.display))
                super().on_start(span, parent_context)

        def hand_on(self, ended: Ended) -> None:
            if ended.context.span_id in own:
                spans.append(readable(self.projector.project(ended)))

    return Recorder(Projector("transparent", display=settings.display))


def _verdict_in(attributes: Any) -> Verdict:
    return Verdict(
        status=attributes[_names.VERDICT],
        reason=attributes.get(_names.REASON, ""),
        correlation_id=attributes.get(_CORRELATION_ID),
        target=attributes.get(_names.ACTION + "target"),
        missing_fields=tuple(attributes.get(_names.MISSING_FIELDS, ())),
        observed_state=attributes.get(_names.SNAPSHOT + "state"),
        already_met=attributes.get(_names.ALREADY_MET, False),
        check=str(attributes[_names.CHECK]),
        mismatches=_mismatches_in(attributes),
        final=attributes.get(_names.FINAL, True),
    )


def _mismatches_in(attributes: Any) -> tuple[Mismatch, ...]:
    try:
        return tuple(Mismatch(**item) for item in json.loads(attributes[_names.MISMATCHES]))
    except (KeyError, TypeError, ValueError):  # A summary-only run, or values that were cut short.
        fields = attributes.get(_names.MISMATCHED_FIELDS, ())
        return tuple(Mismatch(field, MASK, MASK) for field in fields)
