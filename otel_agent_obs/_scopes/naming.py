"""Names by which a store knows a function, in every process that has it."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any


def lasting_name(fn: object) -> str:
    # As a rule they have one name. But `wraps` finds none to copy from a partial or an object.
    return " of ".join(dict.fromkeys(map(qualified_name, layers_of(fn))))


def layers_of(fn: object) -> Iterator[object]:
    """A function, and what it calls in turn through decorators and partials."""
    yield fn
    inner = fn.func if isinstance(fn, partial) else getattr(fn, "__wrapped__", None)
    if inner is not None:
        yield from layers_of(inner)


def qualified_name(thing: Any) -> str:
    """A function's or class's name, the same whether its file is run as a script or imported."""
    name = getattr(thing, "__name__", None)
    while isinstance(thing, partial):
        thing = thing.func
    if not hasattr(thing, "__qualname__"):  # An object with __call__.
        thing = type(thing)
    module = thing.__module__
    if module in ("__main__", "__mp_main__"):
        main = sys.modules[module]
        spec, file = getattr(main, "__spec__", None), getattr(main, "__file__", None)
        module = spec.name if spec else Path(file).stem if file else "__main__"
    qualified = f"{module}.{thing.__qualname__}"
    # A factory often tells its products apart by `__name__` alone.
    return qualified if name is None or qualified.endswith(f".{name}") else f"{qualified}[{name}]"
