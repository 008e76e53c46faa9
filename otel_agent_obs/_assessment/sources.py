"""Opens what a `read` may return in place of plain data: rows, queries and HTTP responses."""

import contextlib
import functools
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from otel_agent_obs._payload.libraries import ByClass, Opener, data_opener, looked_up

MAX_ITEMS = 250_000
GONE = (404, 410)  # These answer the question: there is no such thing.


class Misuse(TypeError):
    """A mistake that shows only when the check runs. Its text holds no content."""


class Advised(Exception):
    """A failed read whose text may be content. Its `advice` holds none, and is for the log."""

    advice: str


def too_long(source: object) -> Misuse:
    return Misuse(
        f"a {type(source).__name__} gave more than {MAX_ITEMS:,} items; "
        "have read return only the part that the action changes"
    )


def listed(source: Iterable[Any]) -> list[Any]:
    items = list(itertools.islice(source, MAX_ITEMS + 1))
    if len(items) > MAX_ITEMS:
        raise too_long(source)
    return items


@contextlib.contextmanager
def position_kept(source: object) -> Iterator[None]:
    """Put an open file's position back, or the file would seem empty to the host that owns it."""
    if not (isinstance(source, io.IOBase) and source.seekable()):
        yield
        return
    position = source.tell()
    try:
        yield
    finally:
        if not source.closed:
            source.seek(position)


class Rows(list[Any]):
    """What a query gave. As `before`, it answers the questions that the query would."""

    def count(self, *item: Any) -> int:
        return super().count(*item) if item else len(self)

    def exists(self) -> bool:
        return bool(self)


def _django_query(query: Any) -> Rows:
    # A clone, since a query set that has been read keeps its rows, and the host may use it again.
    rows = getattr(query, "_result_cache", None)
    return Rows(listed(query.all() if rows is None else rows))


def _django_row(row: Any) -> dict[str, Any]:
    names = (field.attname for field in row._meta.concrete_fields)
    return {name: vars(row)[name] for name in names if name in vars(row)}


def _sqlalchemy_row(row: Any) -> dict[str, Any]:
    """The row's columns. Any that a commit has expired are loaded again, as on ordinary use."""
    state = row._sa_instance_state
    columns = (column for column in state.mapper.column_attrs if not column.deferred)
    wanted = vars(row).keys() | state.expired_attributes
    return {
        column.key: getattr(row, column.key)
        for column in columns
        if column.key in wanted or state.persistent
    }


def _response(response: Any) -> dict[str, Any]:
    """The status and the body. Headers and timing differ every time, so they are left out."""
    try:
        body = response.json()
    except ValueError:
        body = response.text if "\ufffd" not in response.text else response.content
    return {"status_code": response.status_code, "body": body}


_QUERIES: ByClass[Opener] = {
    ("django", "QuerySet"): _django_query,
    ("django", "BaseManager"): _django_query,
    ("django", "RawQuerySet"): lambda query: Rows(listed(query.iterator())),
    ("sqlalchemy", "Query"): lambda query: Rows(listed(query)),
    ("polars", "LazyFrame"): lambda query: query.collect(),
}
_ROWS: ByClass[Opener] = {
    ("sqlite3", "Row"): dict,
    ("sqlalchemy", "Row"): lambda row: row._asdict(),
    ("asyncpg", "Record"): dict,
}
_RESPONSES = {(package, "Response"): _response for package in ("requests", "httpx", "httpx2")}
_OTHERS: ByClass[Opener] = {
    ("django", "Model"): _django_row,
    ("django", "FieldFile"): lambda file: file.name,
    ("_io", "StringIO"): lambda buffer: buffer.getvalue(),
    ("_io", "BytesIO"): lambda buffer: buffer.getvalue(),
}
# With the metaclass, since `IsInt` works without brackets too.
_MATCHERS = {("dirty_equals", name): True for name in ("DirtyEquals", "DirtyEqualsMeta")}


@functools.lru_cache(maxsize=1024)
def opener_of(cls: type) -> Opener | None:
    """How to get the value of a type whose `==` and attributes do not give it."""
    if hasattr(cls, "_sa_class_manager"):
        return _sqlalchemy_row
    return data_opener(cls) or looked_up({**_QUERIES, **_ROWS, **_RESPONSES, **_OTHERS}, cls)


@functools.lru_cache(maxsize=1024)
def query_runner(cls: type) -> Opener | None:
    """For a query, which shows the data of the moment at which it is used: how to run it."""
    return looked_up(_QUERIES, cls)


@functools.lru_cache(maxsize=1024)
def is_row(cls: type) -> bool:
    """Whether it is a tuple and a mapping at once, as a database driver's rows are."""
    return looked_up(_ROWS, cls) is not None


def is_matcher(value: object) -> bool:
    """Whether it stands for many values, as `IsPositiveInt()` from dirty-equals does."""
    cls: type = type(value)
    return _is_matcher_class(cls)


@functools.lru_cache(maxsize=1024)
def _is_matcher_class(cls: type) -> bool:
    return looked_up(_MATCHERS, cls) is not None


def is_response(value: Any) -> bool:
    return opener_of(value.__class__) is _response


def require_answers(*states: Any) -> None:
    """An HTTP error says nothing of the state: neither that it changed, nor that it did not."""
    for state in filter(is_response, states):
        if state.status_code >= 400 and state.status_code not in GONE:
            raise Misuse(f"read got a response with the status {state.status_code}")
