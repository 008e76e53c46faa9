"""Opens the values of other libraries, which are known by name and never imported."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

Opener = Callable[[Any], Any]
ByClass = Mapping[tuple[str, str], T]  # by top-level package and class name


def looked_up(table: ByClass[T], cls: type) -> T | None:
    """The entry for a class, or for the nearest of its bases."""
    names = ((str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__)
    return next((table[name] for name in names if name in table), None)


def numbers_of(array: Any) -> Any:
    """A numpy array as nested lists, or one of numpy's scalars as Python's."""
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "f" and size != 8:  # By way of text, or a float32's 0.1 would be 0.10000000149.
        array = array.astype(str).astype(float)
    elif kind == "c" or array.dtype.name in ("datetime64[ns]", "timedelta64[ns]"):
        array = array.astype(str)  # JSON has no complex numbers, and Python no nanoseconds.
    return array.tolist()


def _is_numbered(index: Any) -> bool:
    """Whether a pandas index only counts the rows, and so is no part of the data."""
    return list(index.names) == [None] and list(index) == list(range(len(index)))


def _pandas_frame(frame: Any) -> Any:
    if not frame.columns.is_unique:
        return [frame.columns.tolist(), *map(list, frame.itertuples(name=None))]
    return (frame if _is_numbered(frame.index) else frame.reset_index()).to_dict("records")


def _pandas_series(series: Any) -> Any:
    if _is_numbered(series.index):
        return series.tolist()
    return series.to_dict() if series.index.is_unique else list(series.items())


def _message(message: Any) -> dict[str, Any]:
    """A protobuf message. A field that is not set has its default, or None if it is a message."""
    given = {field.name for field, _ in message.ListFields()}
    fields = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if hasattr(value, "ListFields"):
            value = value if field.name in given else None
        elif isinstance(value, Mapping):
            value = dict(value)
        elif hasattr(value, "extend"):
            value = list(value)
        fields[field.name] = value
    return fields


TABLES: ByClass[Opener] = {
    ("pandas", "DataFrame"): _pandas_frame,
    ("pandas", "Series"): _pandas_series,
    ("polars", "DataFrame"): lambda frame: frame.to_dicts(),
    ("polars", "Series"): lambda series: series.to_list(),
    ("pyarrow", "Table"): lambda table: table.to_pylist(),
}
_IN_MEMORY: ByClass[Opener] = {
    **TABLES,
    ("numpy", "generic"): numbers_of,
    ("numpy", "ndarray"): numbers_of,
    ("pandas", "Index"): list,
    ("pandas", "ExtensionArray"): list,
    ("pandas", "NAType"): lambda _: None,
    ("pandas", "NaTType"): lambda _: None,
    ("google", "Message"): _message,
}


@functools.lru_cache(maxsize=1024)
def data_opener(cls: type) -> Opener | None:
    """How to open an array, a data frame or a message. None of them runs a query or uses it up."""
    return looked_up(_IN_MEMORY, cls)
