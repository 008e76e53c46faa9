"""Calls a check's `read`, and takes from what it returns a state that can be looked at again."""

import collections
import contextlib
import functools
import io
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from typing import Any, Literal

from otel_agent_obs._assessment.records import Snapshot
from otel_agent_obs._assessment.sources import (
    MAX_ITEMS,
    Misuse,
    listed,
    opener_of,
    query_runner,
    too_long,
)
from otel_agent_obs._assessment.values import ATOMS, State
from otel_agent_obs._scopes.parameters import Arguments, Filled
from otel_agent_obs._steps import Steps

# True inside a check's `read`, whose look at a page must not disturb the agent's own.
in_read = ContextVar("agent_obs.in_read", default=False)

# What to do with an object that can be read only once:
#   list:     make a list of it.
#   repeat:   make a list, and see that `read` can give it again, as it must after the action.
#   twice:    make a list, and call `read` again for a predicate.
#   hand_on:  leave it to a predicate, since there is nothing to compare it with.
Once = Literal["list", "repeat", "twice", "hand_on"]


def read_state(
    read: Filled, filling: Arguments, once: Once
) -> Steps[tuple[State, Snapshot | None]]:
    """The state, and the user's own snapshot if that is what `read` gave."""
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
        if once == "hand_on" or opener_of(cls) or not isinstance(value, Iterator | AsyncIterator):
            return State(value), None
        return (yield from _read_once(value, read, filling, once)), None
    finally:
        in_read.set(outer)


def _read_once(source: Any, read: Filled, filling: Arguments, once: Once) -> Steps[State]:
    state = State((yield from _drained(source)))
    if once == "twice" or (once == "repeat" and state.live):
        again = yield read(filling)
        if again is not source:  # So it was made for us, and nobody else will close it.
            _close(source)
        if once == "twice":
            state.given = again
        elif again is not source:
            _close(again)
        elif not (yield from _drained(again)):
            raise Misuse(
                f"read gave the same {type(source).__name__} again, used up; "
                "have it make a new one each time, or return a list"
            )
    return state


def _drained(source: Any) -> Steps[list[Any]]:
    if not isinstance(source, Iterator):
        items: list[Any] = yield _alisted(source)
        return items
    with _position_kept(source):
        return _with_column_names(listed(source), source)


async def _alisted(source: AsyncIterator[Any]) -> list[Any]:
    items = []
    async for item in source:
        items.append(item)
        if len(items) > MAX_ITEMS:
            raise too_long(source)
    return items


@contextlib.contextmanager
def _position_kept(source: object) -> Iterator[None]:
    """An open file may be the host's own."""
    if not (isinstance(source, io.IOBase) and source.seekable()):
        yield
        return
    position = source.tell()
    try:
        yield
    finally:
        source.seek(position)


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
