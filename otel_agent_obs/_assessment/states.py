"""Whether a state, which may be any value that `read` returns, equals the expected one."""

import dataclasses
import itertools
from typing import Any

from otel_agent_obs._assessment.sources import is_row, opener_of
from otel_agent_obs._assessment.values import ATOMS, State
from otel_agent_obs._payload.canonical import attributes_of

_CONTAINERS = (dict, list, tuple)


def same(one: Any, other: Any) -> bool:
    """Equality, extended to objects that define none, and to arrays, data frames and rows."""
    if type(one) in ATOMS and type(other) in ATOMS:
        return bool(one == other)
    return _same(one, other, set())


def _same(one: Any, other: Any, compared: set[tuple[int, int]]) -> bool:
    if one is other:
        return True
    cls: type = type(one)
    if opener_of(cls):
        return _same_value(one, other)
    if opener_of(other.__class__):
        return _same_value(other, one)
    # Not a container's own `==`: it would take two Django rows with one key for equal.
    if not (cls in _CONTAINERS and other.__class__ is cls) and _equal(one, other):
        return True
    if other.__class__ is not cls or cls in ATOMS:
        return False
    # Met before, on a cycle or by another path: any difference shows up there.
    if (id(one), id(other)) in compared:
        return True
    compared.add((id(one), id(other)))
    return _same_parts(one, other, compared)


def _same_parts(one: Any, other: Any, compared: set[tuple[int, int]]) -> bool:
    cls = type(one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other, itertools.repeat(compared)))
    if not isinstance(one, dict):
        if defines(cls, "__eq__") and not _has_generated_equality(cls):
            return _equal(one != one, True) and _equal(other != other, True)  # both NaN
        one, other = attributes_of(one), attributes_of(other)
        if not one:
            return False
    return one.keys() == other.keys() and all(_same(one[k], other[k], compared) for k in one)


def _same_value(opened: Any, other: Any) -> bool:
    cls: type = type(opened)
    if is_row(cls) and isinstance(other, tuple):
        return same(tuple(opened), other)
    if opener_of(other.__class__):
        state, wanted = State(opened), State(other)
        # The rows of two tables may well have the same columns.
        is_other_table = isinstance(state.value, dict) and not (
            isinstance(other, cls) or isinstance(opened, type(other)) or is_row(cls)
        )
        return not is_other_table and state.differs_from(wanted) is False
    value = State(opened).value
    # `other` may have an `==` of its own, as `pytest.approx` has.
    return _equal(value, other) or _equal(value, State(other).value)


def _equal(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except Exception:  # Arrays have no truth value, and cyclic lists overflow the stack.
        return False


def _has_generated_equality(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")


def defines(cls: type, *methods: str) -> bool:
    return any(method in vars(base) for base in cls.__mro__[:-1] for method in methods)
