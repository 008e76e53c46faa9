"""Copies that keep their types: the state as `before`, and arguments as they were passed."""

import copy
from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from enum import Enum
from types import MappingProxyType, SimpleNamespace
from typing import Any, NoReturn

from otel_agent_obs._assessment.sources import Rows, is_response, opener_of, query_runner
from otel_agent_obs._assessment.states import defines
from otel_agent_obs._assessment.values import ATOMS, incomparable
from otel_agent_obs._payload.canonical import attributes_of

_COPY_HOOKS = ("__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__")


class _Attributes(SimpleNamespace):
    """Stands for an object with a finaliser, whose copy would close what the two of them share."""


class _Unreadable:
    """Stands for an iterator. If it were shared, a predicate would take used up for empty."""

    def __init__(self, cls: type) -> None:
        self._cls = cls

    def _refuse(self, *_: object) -> NoReturn:
        raise incomparable(self._cls)

    __iter__ = __next__ = __len__ = __eq__ = __ne__ = __getattr__ = _refuse


def copy_of(state: Any) -> Any:
    """A deep copy, in which only what cannot be copied (rows, locks, connections) is shared."""
    return _copy(state, {})


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    cls: type = type(value)
    if cls in ATOMS or cls is float or isinstance(value, Enum):
        return value
    if id(value) in copies:
        return copies[id(value)]
    if cls is dict:
        fields: dict[Any, Any] = copies.setdefault(id(value), {})
        fields.update((key, _copy(item, copies)) for key, item in list(value.items()))
        return fields
    if cls is list or cls is Rows:
        items: list[Any] = copies.setdefault(id(value), cls())
        items.extend(_copy(item, copies) for item in list(value))
        return items
    if cls is tuple:
        return tuple(_copy(item, copies) for item in value)
    # A view would go on showing the live mapping.
    if cls is MappingProxyType:
        return MappingProxyType({key: _copy(item, copies) for key, item in value.items()})
    if isinstance(value, KeysView):
        return dict.fromkeys(value).keys()
    if isinstance(value, ItemsView):
        return {key: _copy(item, copies) for key, item in value}.items()
    if isinstance(value, ValuesView):
        return [_copy(item, copies) for item in value]
    return _copy_foreign(value, copies)


def _copy_foreign(value: Any, copies: dict[int, Any]) -> Any:
    cls: type = type(value)
    if run := query_runner(cls):  # A copy of a query would show the state after the action.
        return run(value)
    if is_response(value):
        return value
    if hasattr(cls, "refresh_from_db"):  # Django's own copy needs the model's app to be installed.
        twin: Any = copies.setdefault(id(value), object.__new__(cls))
        vars(twin).update(_copy(vars(value), copies))
        return twin
    if opener_of(cls):
        return _copy_by_its_own_means(value)
    return _Unreadable(cls) if isinstance(value, Iterator) else _copy_object(value, copies)


def _copy_by_its_own_means(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except TypeError:  # A driver's row, which nothing can change.
        return value


def _copy_object(value: Any, copies: dict[int, Any]) -> Any:
    cls, attributes = type(value), attributes_of(value)
    try:
        if hasattr(cls, "__del__"):
            twin = _Attributes() if attributes else value
        elif isinstance(value, dict | list | set) or defines(cls, *_COPY_HOOKS) or not attributes:
            return copy.deepcopy(value)
        else:
            twin = copy.copy(value)
    except Exception:  # Some part cannot be copied. Copy around it.
        if isinstance(value, dict | list):
            return _copy(dict(value) if isinstance(value, dict) else list(value), {})
        try:
            twin = copy.copy(value)
        except Exception:
            return value
    copies[id(value)] = twin
    if twin is not value:
        for name, item in attributes.items():
            object.__setattr__(twin, name, _copy(item, copies))
    return twin
