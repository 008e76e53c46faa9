"""The choices made in `configure` that scopes and checks need, kept where the SDK is not."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opentelemetry.metrics import Meter
from opentelemetry.trace import Span, TracerProvider

from otel_agent_obs._payload.policy import Display


@dataclass(slots=True)
class Settings:
    display: Display | None = None
    keep: tuple[str, ...] = ()
    digest_key: bytes | None = None
    pauses: tuple[type[BaseException], ...] = ()
    error_on: frozenset[str] = frozenset({"blocked"})
    current_span: Callable[[], Span | None] | None = None
    provider: TracerProvider | None = None  # ours, where the global one is not the SDK's
    meter: Callable[[], Meter] | None = None  # gives this process's, under metrics=True
    on_verdict: Callable[[Any], None] | None = None  # queues a verdict for the user's function


settings = Settings()
