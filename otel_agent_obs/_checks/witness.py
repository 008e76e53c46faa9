"""Collects the verdicts that are reached inside a gated call, a dispatched call or a test."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import Finding, Verdict
from otel_agent_obs._checks.conclusion import Conclusion
from otel_agent_obs._checks.decide import EFFECT_UNKNOWN
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._scopes.driver import Layer, enclosing


class Witnessed(list[Verdict]):
    """The verdicts that were reached inside a block, and what else its checks found."""

    def __init__(self) -> None:
        super().__init__()
        self.findings: list[Finding] = []
        self.already_met: set[Check] = set()  # the checks whose verdict says so
        self.hears_claims = False
        self._saw_change = False
        self._refusal: BaseException | None = None  # the exception by which the tool declined
        self._unknown: list[BaseException | None] = []  # those that left an effect unknown

    def add(self, conclusion: Conclusion) -> None:
        outcome, ruling, reading = (
            conclusion.outcome,
            conclusion.ruling,
            conclusion.evidence.reading,
        )
        if isinstance(outcome, Verdict):
            self.append(outcome)
            if outcome.already_met:
                self.already_met.add(conclusion.check)
        else:
            self.findings.append(outcome)
        self._saw_change |= bool(reading and reading.changed) or ruling.status == "observed"
        self._saw_change |= conclusion.evidence.unchanged.differs
        if ruling.reason == _names.DECLINED:
            self._refusal = conclusion.raised or self._refusal
        elif ruling.reason == EFFECT_UNKNOWN:
            self._unknown.append(conclusion.raised)

    def did_nothing(self, error: BaseException | None = None) -> bool:
        """Whether the tool declined, by its result or by `error`, and no check saw a change."""
        declined = any(finding.kind == _names.DECLINED for finding in self.findings)
        # The no of one step says nothing of another step, which failed in a way of its own.
        failures = [*self._unknown, error] if error else self._unknown
        only_refused = all(failure and failure is self._refusal for failure in failures)
        return declined and only_refused and not self._saw_change


_witnesses: ContextVar[tuple[Witnessed, ...]] = ContextVar("agent_obs.witnesses", default=())
# A later verdict is reached in a context of its own, so those who wait for one are listed here.
_awaiting: dict[int, Witnessed] = {}


@contextlib.contextmanager
def witness(
    *, claims: bool = False, later: bool = False, into: Witnessed | None = None
) -> Iterator[Witnessed]:
    """Collect the verdicts reached inside the block, and with `later` those that replace them."""
    seen = Witnessed() if into is None else into
    seen.hears_claims = claims
    token = _witnesses.set((*_witnesses.get(), seen))
    if later:
        _awaiting[id(seen)] = seen
    try:
        yield seen
    finally:
        _awaiting.pop(id(seen), None)
        _witnesses.reset(token)


class Witness(Layer):
    """A layer that hears of every check inside it."""

    def __init__(self) -> None:
        self.witnessed = Witnessed()


def tell_witnesses(conclusion: Conclusion) -> None:
    for seen in (*_witnesses.get(), *(layer.witnessed for layer in enclosing(Witness))):
        seen.add(conclusion)
    if conclusion.is_later:
        for seen in list(_awaiting.values()):
            if any(first.correlation_id == conclusion.outcome.correlation_id for first in seen):
                seen.add(conclusion)


def tell_of_claim(verdict: Verdict) -> None:
    for seen in _witnesses.get():
        if seen.hears_claims:
            seen.append(verdict)
