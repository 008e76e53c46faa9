"""The metrics of what is open in each store that this process uses."""

import weakref
from collections.abc import Callable
from operator import attrgetter

from opentelemetry.metrics import CallbackOptions, Meter, Observation

from otel_agent_obs import _names
from otel_agent_obs._runtime.faults import logger
from otel_agent_obs._scopes import meters
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.dialects import StoreError
from otel_agent_obs._store.outstanding import Outstanding, outstanding

_GAUGES = [
    (_names.UNSETTLED_METRIC, "unsettled.size", "{call}", "Calls whose effect is in doubt."),
    (f"{_names.UNSETTLED_METRIC}.age", "unsettled.oldest_age", "s", "Of the oldest such call."),
    (_names.AWAITED_METRIC, "awaited.size", "{verdict}", "Verdicts that are still to come."),
    (f"{_names.AWAITED_METRIC}.age", "awaited.oldest_age", "s", "Of the oldest such verdict."),
]

# Weak, so that metrics keep no store open. It is a dict because a dict's keys can be copied
# safely while another thread adds to it.
_databases: weakref.WeakKeyDictionary[Database, None] = weakref.WeakKeyDictionary()
_unreadable: set[str] = set()


def watch(database: Database) -> None:
    _databases[database] = None


def _read_stores() -> dict[str, Outstanding]:
    alive = filter(None, (reference() for reference in _databases.keyrefs()))
    found = {}
    for label, database in {each.dialect.label: each for each in alive if each.in_use}.items():
        try:
            found[label] = outstanding(database)
            _unreadable.discard(label)
        except StoreError as error:
            if label not in _unreadable:
                _unreadable.add(label)
                logger.warning("The backlog's metrics lack a store for now. %s", error)
    return found


def _register(meter: Meter) -> None:
    latest: dict[str, Outstanding] = {}

    def reader(path: str, is_first: bool) -> Callable[[CallbackOptions], list[Observation]]:
        def read(_: CallbackOptions) -> list[Observation]:
            nonlocal latest
            if is_first:  # One reading serves all four gauges: a store that is down is slow.
                latest = _read_stores()
            value = attrgetter(path)
            return [Observation(value(b), {_names.STORE: label}) for label, b in latest.items()]

        return read

    for place, (name, path, unit, description) in enumerate(_GAUGES):
        meter.create_observable_gauge(name, [reader(path, place == 0)], unit, description)


meters.observe(_register)
