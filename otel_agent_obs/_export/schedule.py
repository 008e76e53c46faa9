"""When the spans that have ended are sent.

A process that is told to stop may end within a tenth of a second of its last run, and call no
exit handler. So a finished run does not wait for its batch, as far as the destination can bear it.
"""

import math
import time
from enum import IntEnum

from opentelemetry.sdk.environment_variables import (
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE,
    OTEL_BSP_SCHEDULE_DELAY,
)

from otel_agent_obs._export.environment import whole_number

# Finished runs cause a request this often, on average.
_SPACING = 0.05
# How many requests may go ahead of that pace. Most are kept for a run that may be the last.
_AHEAD = 1
_AHEAD_WHEN_IDLE = 4
_WARY_SECONDS = 600


class Urgency(IntEnum):
    NONE = 0
    SPAN = 1
    RUN = 2  # a run has finished
    IDLE = 3  # and no span is open
    NOW = 4


class Schedule:
    def __init__(self) -> None:
        delay = whole_number(OTEL_BSP_SCHEDULE_DELAY)
        self.delay = 1.0 if delay is None else delay / 1000
        self.batch_size = whole_number(OTEL_BSP_MAX_EXPORT_BATCH_SIZE, least=1) or 512
        self._next_slot = -math.inf
        self._wary_until = -math.inf

    def due(self, urgency: Urgency, since: float) -> float:
        """When to send spans that have been waiting `since` that time."""
        if urgency is Urgency.NONE:
            return math.inf
        if urgency is Urgency.NOW:
            return since
        if urgency is Urgency.SPAN:
            return since + self.delay
        ahead = _AHEAD_WHEN_IDLE if urgency is Urgency.IDLE else _AHEAD
        return min(since + self.delay, self._next_slot - ahead * _SPACING)

    def sent(self) -> None:
        now = time.monotonic()
        if now < self._wary_until:
            self._next_slot = now + self.delay + _AHEAD_WHEN_IDLE * _SPACING
        else:  # Full batches and flushes do not wait for a slot, so they must not run up a debt.
            self._next_slot = min(max(self._next_slot, now), now + _AHEAD_WHEN_IDLE * _SPACING)
            self._next_slot += _SPACING

    def throttled(self) -> None:
        """The destination limits our requests. For a while, runs cause no more than batches do."""
        self._wary_until = time.monotonic() + _WARY_SECONDS
        self.sent()
