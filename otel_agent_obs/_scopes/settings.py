"""The choices made in `configure` that scopes and checks need, kept where the SDK is not."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from opentelemetry.trace import Span, TracerProvider

from otel_agent_obs._payload.digests import DigestKey
from otel_agent_obs._payload.policy import Display
from otel_agent_obs._runtime import environment

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter

DIGEST_KEY_VARIABLE = "OTEL_AGENT_OBS_DIGEST_KEY"

_RANDOM_KEY = DigestKey(os.urandom(32))


def default_digest_key() -> DigestKey:
    given = environment.text(DIGEST_KEY_VARIABLE)
    return DigestKey(os.fsencode(given)) if given else _RANDOM_KEY


@dataclass(slots=True)
class Settings:
    display: Display | None = None
    keep: tuple[str, ...] = ()
    digest_key: DigestKey = field(default_factory=default_digest_key)
    pauses: tuple[type[BaseException], ...] = ()
    error_on: frozenset[str] = frozenset({"blocked"})
    current_span: Callable[[], Span | None] | None = None
    provider: TracerProvider | None = None  # ours, where the global one is not the SDK's
    unshared_provider: TracerProvider | None = None  # ours, while it has only our processor
    meter: Callable[[], "Meter"] | None = None  # gives this process's, under metrics=True
    on_verdict: Callable[[Any], None] | None = None  # queues a verdict for the user's function


settings = Settings()
