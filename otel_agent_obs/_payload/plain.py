"""Recognises ordinary JSON data, for a fraction of what a walk over it in Python costs."""

import gc

from otel_agent_obs._payload.sharing import FOR_SHOWING

_PLAIN = frozenset({dict, list, tuple, str, int, float, bool, type(None)})
_SLICE = 64  # containers that are opened at a time


class _Probe:
    def __init__(self) -> None:
        self.held: list[object] = []


def _collector_sees_every_value() -> bool:
    """Early releases of Python 3.13 do not list the values in an object's `__dict__`."""
    probe = _Probe()
    return probe.held in gc.get_referents(vars(probe))


_LEVELS = range(32 if _collector_sees_every_value() else 0)


def plain_size(value: object) -> int | None:
    """How many items a value holds, if it is shallow, of modest size and all built-in types.

    The garbage collector lists what each level holds, so no Python code runs for an item.
    """
    level, total = [value], 0
    for _ in _LEVELS:
        if not _PLAIN.issuperset(map(type, level)):
            return None
        level = gc.get_referents(*level) if len(level) <= _SLICE else _held_in_slices(level)
        if not level:
            return total
        if (total := total + len(level)) > FOR_SHOWING:
            return None
    return None


def _held_in_slices(level: list[object]) -> list[object]:
    """It stops once there is too much, since a cycle could otherwise fill the memory."""
    held: list[object] = []
    for start in range(0, len(level), _SLICE):
        held += gc.get_referents(*level[start : start + _SLICE])
        if len(held) > FOR_SHOWING:
            break
    return held
