"""Where measurements go: to the host's meter provider, and to that of `configure(metrics=True)`."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Generic, TypeVar

from otel_agent_obs import _names
from otel_agent_obs._scopes.settings import settings

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter, MeterProvider

T = TypeVar("T")

_gauges: list[Callable[["Meter"], object]] = []


@functools.cache
def _api() -> ModuleType:
    from opentelemetry import metrics  # Decorating measures nothing, and this is slow to import.

    return metrics


def host_provider() -> "MeterProvider | None":
    provider: MeterProvider = _api().get_meter_provider()
    # The API's stand-in has no public name, but none of the API's own providers records.
    return None if type(provider).__module__.startswith(_api().__name__) else provider


class PerMeter(Generic[T]):
    """Call it for what `make` gave for each meter in use. With metrics off, that is nothing."""

    def __init__(self, make: Callable[["Meter"], T]) -> None:
        self._make = make
        self._made: tuple[object, object, tuple[T, ...]] = (None, None, ())

    def __call__(self) -> tuple[T, ...]:
        hosts, ours = _api().get_meter_provider(), settings.meter and settings.meter()
        was_hosts, was_ours, made = self._made
        if hosts is not was_hosts or ours is not was_ours:
            provider = host_provider()
            meters = (provider and provider.get_meter(_names.LIBRARY), ours)
            made = tuple(self._make(meter) for meter in meters if meter)
            self._made = hosts, ours, made
        return made


def observe(register: Callable[["Meter"], object]) -> None:
    """Give every meter, now and to come, the instruments that are read at each collection."""
    _gauges.append(register)
    register(_api().get_meter(_names.LIBRARY))
    if settings.meter:
        register(settings.meter())


def equip(meter: "Meter") -> None:
    for register in tuple(_gauges):
        register(meter)
