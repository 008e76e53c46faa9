"""A gate's journal: it counts a call's checks, and keeps their baselines for a repeat."""

import hashlib

from otel_agent_obs import _names
from otel_agent_obs._checks.decide import Ruling
from otel_agent_obs._checks.evidence import Evidence
from otel_agent_obs._checks.expectation import KEY, Mark
from otel_agent_obs._checks.journal import Journal, Stage, gated_call, saved_key
from otel_agent_obs._checks.reading import Reader, in_read
from otel_agent_obs._payload.canonical import encode
from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs._store.repeats import Try

_MOST_BASELINES = 100  # in one gated call


class GateJournal(Journal):
    this_try: Try

    def __init__(self, this: Try, reader: Reader, evidence: Evidence) -> None:
        self.this_try = this
        self._reader = reader
        self._first: Mark = None  # what the first try's baseline showed, if this is a repeat
        self._has_new_baseline = False
        this.checks.add(reader.correlation_id)
        check = reader.check
        if check.baseline and not check.expectation.relative and len(this.slots) < _MOST_BASELINES:
            slot = self._slot(evidence.target)
            self._first = this.baselines.get(slot)
            if self._first is None and evidence.baseline and not evidence.baseline_error:
                # A predicate that raised, as on a row that is not there yet, was not met.
                mark = evidence.baseline.mark
                this.baselines[slot], self._has_new_baseline = False if mark is None else mark, True

    def save(self, evidence: Evidence) -> Steps[None]:
        this = self.this_try
        if this.has_saved_checks or (self._has_new_baseline and this.may_be_repeated):
            try:
                yield from this.save().outcome()
            except RuntimeError as error:
                self._reader.check.warn("could not leave its baseline for a repeat", error)

    def first_mark(self, *, assuming_key: bool = False) -> Mark:
        """The first try may have had the effect, which this try's baseline then shows already."""
        is_same_act = assuming_key or self.this_try.asked_for_key
        return self._first if is_same_act and self._first is not True else None

    def close(self, evidence: Evidence, ruling: Ruling, stage: Stage | None) -> None:
        if ruling.status in ("observed", _names.CHANGED):
            self.abandon()

    def abandon(self) -> None:
        """The check no longer stands in the way of settling the call."""
        self.this_try.checks.discard(self._reader.correlation_id)

    def _slot(self, target: str) -> str:
        """The same for the check that a repeat makes at the same point, with the same arguments."""
        check, slots = self._reader.check, self.this_try.slots
        given = check.input(self._reader.arguments)
        taken = {name: given[name] for name in sorted(check.takes & given.keys() - {KEY})}
        about = [check.name, type(check.expectation).__name__, target, taken]
        slots.append(digest := hashlib.sha256(encode(about)).hexdigest()[:32])
        return f"{digest}.{slots.count(digest)}"


def idempotency_key() -> str:
    """A key to send to the provider: new for a new call, and the same for each repeat of it.

    It is a random UUID, which the gate's store keeps, so it is the same in every process. A check
    gets it through a parameter named `idempotency_key`. Once a repeat that asked for the key has
    returned, the earlier tries are settled. A call that has returned has repeats only while it is
    remembered, so give the gate `remember_for=`.

    Example:
        >>> sent = []
        >>> @obs.Gate(store=obs.Store("agent.db"), failed=lambda status: status == 504)
        ... def pay(invoice):
        ...     sent.append(obs.idempotency_key())
        ...     return 504
        >>> pay("INV-7"), pay("INV-7"), sent[0] == sent[1]
        (504, 504, True)

    Raises:
        RuntimeError: It was called outside a function that is gated with a store. A thread that
            the function starts needs `obs.bind`.
    """
    if key := saved_key.get():
        return key
    gate = gated_call()
    this = gate.this_try if gate else None
    if this is None:
        raise RuntimeError(
            "idempotency_key() works only inside a function that has a Gate with a store; "
            "in a thread that it starts, use obs.bind."
        )
    if not in_read.get():  # A read sends the provider nothing to act on.
        this.asked_for_key = True
    return this.key
