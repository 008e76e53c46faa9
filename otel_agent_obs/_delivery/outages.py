"""What goes wrong at one destination: counted in a metric, and logged without flooding the log."""

import logging
import textwrap
import threading
import time
from collections import Counter
from enum import StrEnum

from opentelemetry.metrics import CallbackOptions, Meter, Observation

from otel_agent_obs import _names
from otel_agent_obs._delivery.transport import ExportAnswer
from otel_agent_obs._runtime.faults import logger, warn_once
from otel_agent_obs._runtime.forks import PerProcess
from otel_agent_obs._scopes import meters
from otel_agent_obs._scopes.settings import settings

# A collector that restarts within this time is not worth a warning.
_PATIENCE_SECONDS = 5.0
_QUIET_SECONDS = 60.0
_LONGEST_CAUSE = 160


class Loss(StrEnum):
    """Why spans were dropped, in words that follow "because"."""

    QUEUE_FULL = "the queue was full"
    REFUSED = "they were refused or could not be encoded"
    REJECTED = "they were rejected in a partial success"
    SHUTDOWN = "time ran out at shutdown"
    INTERNAL_ERROR = "of an internal error"


class OutageLog:
    def __init__(self, name: str) -> None:
        self.dropped = 0
        self._name = name
        self._totals = _totals.get()
        if settings.meter:
            settings.meter()  # A forked child that measures nothing else starts reporting here.
        self._lock = threading.RLock()
        self._unreported: Counter[Loss] = Counter()
        self._dropping_since = 0.0
        self._drops_quiet_until = 0.0
        self._delay_quiet_until = 0.0
        self._trying_since: float | None = None
        self._warned_of_delay = False
        self._cause = ""
        self._outage = ""  # Why nothing is arriving now, in a sentence that names the destination.

    @property
    def has_news(self) -> bool:
        return bool(self._unreported)

    def drop(self, spans: int, loss: Loss) -> None:
        """Every span that is lost is counted here. It may be the host's thread, so no logging."""
        with self._lock:
            if not self._unreported:
                self._dropping_since = time.monotonic()
            self.dropped += spans
            self._unreported[loss] += spans
        self._totals.add(spans, loss.name.lower())

    def trying(self) -> None:
        if self._trying_since is None:
            self._trying_since = time.monotonic()

    def failed(self, answer: ExportAnswer) -> None:
        self._cause = _one_line(answer.cause)
        advice = answer.advice.format(self._name)
        self._outage = advice or f"Spans are not reaching {self._name}: {self._cause}."

    def refused(self) -> None:
        self._trying_since, self._outage = None, ""
        self.drop(1, Loss.REFUSED)

    def accepted(self, rejected: int, remark: str) -> None:
        self._trying_since, self._outage = None, ""
        if rejected > 0:
            self._cause = _one_line(remark)
            self.drop(rejected, Loss.REJECTED)
        elif remark:
            said = _one_line(remark)
            warn_once("%s took the spans, and said: %s.", self._name, said, key=self._name)
        if self._warned_of_delay:
            self._warned_of_delay = False
            logger.info("Spans are reaching %s again.", self._name)

    def review(self, waiting: int) -> None:
        since = self._trying_since
        if since is not None and time.monotonic() - since > _PATIENCE_SECONDS:
            self.warn_of_delay(waiting)
        # Drops come in bursts, and a warning at the first would count only that one.
        if time.monotonic() - self._dropping_since > _PATIENCE_SECONDS:
            self.warn_of_drops()

    def warn_of_delay(self, waiting: int) -> None:
        """Once for each outage."""
        with self._lock:
            if self._warned_of_delay or time.monotonic() < self._delay_quiet_until:
                return
            self._warned_of_delay = True
            self._delay_quiet_until = time.monotonic() + _QUIET_SECONDS
        logger.warning(
            "%s %s will be sent when it answers, or lost if this process ends first.",
            self._outage or f"Spans are not reaching {self._name} in time.",
            _spans(waiting),
        )

    def warn_of_drops(self) -> None:
        if time.monotonic() >= self._drops_quiet_until:
            self._log_drops(logging.WARNING)

    def close(self, waiting: int) -> None:
        foretold = self._warned_of_delay and not self._unreported
        if waiting:
            self.drop(waiting, Loss.SHUTDOWN)
        self._log_drops(logging.INFO if foretold else logging.WARNING)

    def _log_drops(self, level: int) -> None:
        with self._lock:
            drops, self._unreported = self._unreported, Counter()
        if drops:
            self._drops_quiet_until = time.monotonic() + _QUIET_SECONDS
            logger.log(level, "%s", self._describe(drops))

    def _describe(self, drops: Counter[Loss]) -> str:
        outage = self._outage
        if outage and drops.keys() == {Loss.SHUTDOWN}:
            return f"{outage} Dropped {_spans(self.dropped)}."
        causes = ", ".join(f"{count} because {because}" for because, count in drops.items())
        counts = f"{causes} ({self.dropped} in all)"
        if outage:
            return f"{outage} Dropped spans: {counts}."
        last_error = f" Last error: {self._cause}." if self._cause else ""
        return f"Dropped spans for {self._name}: {counts}.{last_error}"


def _spans(count: int) -> str:
    return "1 span" if count == 1 else f"{count} spans"


def _one_line(text: str) -> str:
    """Some of these words are the destination's own, which must not forge a line of the log."""
    start = text[: 4 * _LONGEST_CAUSE]
    printable = "".join(character if character.isprintable() else " " for character in start)
    return textwrap.shorten(printable, _LONGEST_CAUSE, placeholder=" …").rstrip(".")


class _Totals:
    """Not the SDK's counter, whose lock a span that ends inside a finalizer could meet twice."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._spans: Counter[str] = Counter()

    def add(self, spans: int, cause: str) -> None:
        with self._lock:
            self._spans[cause] += spans

    def read(self) -> Counter[str]:
        with self._lock:
            return self._spans.copy()


_totals = PerProcess(_Totals)


def _register(meter: Meter) -> None:
    # A meter from a later `configure` must not report an earlier one's losses as news.
    earlier = {_totals.get(): _totals.get().read()}

    def read(_: CallbackOptions) -> list[Observation]:
        new = _totals.get().read() - earlier.get(_totals.get(), Counter())
        return [Observation(spans, {_names.CAUSE: cause}) for cause, spans in new.items()]

    meter.create_observable_counter(
        _names.DROPPED_METRIC, [read], "{span}", "Spans that a destination never got."
    )


meters.observe(_register)
