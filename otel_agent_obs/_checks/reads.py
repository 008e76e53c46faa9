"""Calls a check's `read`, and takes from what it returns a state that can be looked at again."""

import collections
import functools
import io
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from typing import Any

from otel_agent_obs._assessment.records import Snapshot
from otel_agent_obs._assessment.sources import (
    MAX_ITEMS,
    Misuse,
    listed,
    opener_of,
    position_kept,
    query_runner,
    too_long,
)
from otel_agent_obs._assessment.states import ATOMS, State
from otel_agent_obs._runtime.signatures import Arguments, Filled
from otel_agent_obs._runtime.steps import Steps

# True inside a check's `read`, whose look at a page must not disturb the agent's own.
in_read = ContextVar("agent_obs.in_read", default=False)


def read_state(
    read: Filled, filling: Arguments, *, first: bool = False, for_predicate: bool = False
) -> Steps[tuple[State, Snapshot | None]]:
    """The state, and the user's own snapshot if that is what `read` gave.

    What can be read only once becomes a list. `read` is then called again: `for_predicate`, which
    gets an object that is unused, and for the `first` of two readings, to see that it can be.
    """
    outer = in_read.get()
    in_read.set(True)
    try:
        value = yield read(filling)
        cls: type = type(value)
        if cls in ATOMS or cls is dict or cls is list:
            return State(value), None
        if isinstance(value, Snapshot):
            return State(value.state), value
        if run := query_runner(cls):
            state = State(run(value))
            state.given = value
            return state, None
        if opener_of(cls) or not isinstance(value, Iterator | AsyncIterator):
            return State(value), None
        state = State((yield from _drained(value)))
        if first or for_predicate:
            state.given = yield from _again(value, state.live, lambda: read(filling), first)
        if state.given is not value and not for_predicate:
            _close(state.given)
        return state, None
    finally:
        in_read.set(outer)


def _again(used: Any, items: list[Any], read: Callable[[], Any], first: bool) -> Steps[Any]:
    """An object that still holds the items."""
    again = yield read()
    if again is not used:  # So that one was made for us, and nobody else will close it.
        _close(used)
        return again
    if not items or (yield from _drained(again)):  # One cursor, which `read` executes anew.
        return (yield read())
    if first:
        raise Misuse(
            f"read gave the same {type(used).__name__} again, used up; "
            "have it make a new one each time, or return a list"
        )
    return iter(items)


def _drained(source: Any) -> Steps[list[Any]]:
    if not isinstance(source, Iterator):
        items: list[Any] = yield _alisted(source)
        return items
    with position_kept(source):
        return _with_column_names(listed(source), source)


async def _alisted(source: AsyncIterator[Any]) -> list[Any]:
    items = []
    async for item in source:
        items.append(item)
        if len(items) > MAX_ITEMS:
            raise too_long(source)
    return items


def _close(source: object) -> None:
    if isinstance(source, io.IOBase):
        source.close()


def _with_column_names(rows: list[Any], cursor: object) -> list[Any]:
    """A cursor's bare tuples as named ones, so that `adds` can find their fields."""
    if not (rows and type(rows[0]) is tuple and (columns := getattr(cursor, "description", None))):
        return rows
    return list(map(_row_type(tuple(column[0] for column in columns))._make, rows))


@functools.lru_cache(maxsize=256)
def _row_type(columns: tuple[str, ...]) -> Any:
    return collections.namedtuple("Row", columns, rename=True)
