"""Tells from its annotation whether a framework, and not the model, supplies a parameter."""

import ast
import contextlib
import functools
import inspect
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from otel_agent_obs._runtime.foreign import INJECTED, is_one_of
from otel_agent_obs._runtime.functions import without_partials

# Too common to be taken for a framework's when an annotation cannot be resolved.
_COMMON_NAMES = ("Context", "Runtime")


def injected(fn: object, parameters: Iterable[inspect.Parameter]) -> list[str]:
    namespace = _namespace(fn)
    return [p.name for p in parameters if _is_injected(p.annotation, namespace)]


def _namespace(fn: Any) -> Mapping[str, Any]:
    fn = inspect.unwrap(without_partials(fn))
    return getattr(fn, "__globals__", None) or getattr(type(fn).__call__, "__globals__", {})


def _is_injected(annotation: Any, namespace: Mapping[str, Any]) -> bool:
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        # Name by name, not evaluated whole: any of them may exist only under TYPE_CHECKING.
        names = _types_named(ast.Constant(annotation))
        return any(_names_injected(name, namespace) for name in names)
    origin = typing.get_origin(annotation)
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        parts = typing.get_args(annotation)
        parts = parts[:1] + tuple(part for part in parts[1:] if not isinstance(part, str))
        return any(_is_injected(part, namespace) for part in parts)
    cls = origin or annotation
    if type(cls).__name__ == "TypeAliasType":
        try:
            return _is_injected(cls.__value__, namespace)
        except (NameError, RecursionError):  # Its value is evaluated now, and may be circular.
            return False
    return is_one_of(cls if isinstance(cls, type) else type(cls), INJECTED)


def _types_named(node: ast.expr) -> Iterator[str]:
    """The dotted names that say what a parameter is: not its items' types, nor words in prose."""
    match node:
        case ast.Name() | ast.Attribute():
            yield ast.unparse(node)
        case ast.Constant(str(text)):
            with contextlib.suppress(SyntaxError, ValueError):
                yield from _types_named(ast.parse(text.strip(), mode="eval").body)
        case ast.Call(func=marker):
            yield from _types_named(marker)
        case ast.BinOp(left=left, right=right):
            yield from (*_types_named(left), *_types_named(right))
        case ast.Subscript(value=head, slice=inside):
            yield ast.unparse(head)
            kind = ast.unparse(head).rpartition(".")[2]
            for at, part in enumerate(inside.elts if isinstance(inside, ast.Tuple) else [inside]):
                is_prose = at > 0 and isinstance(part, ast.Constant)
                if kind in ("Optional", "Union") or (kind == "Annotated" and not is_prose):
                    yield from _types_named(part)


def _names_injected(dotted: str, namespace: Mapping[str, Any]) -> bool:
    first, *rest = dotted.split(".")
    if first not in namespace:
        name = dotted.rpartition(".")[2]
        return name in INJECTED and name not in _COMMON_NAMES
    found = functools.reduce(lambda owner, name: getattr(owner, name, None), rest, namespace[first])
    return not isinstance(found, str) and _is_injected(found, {})
