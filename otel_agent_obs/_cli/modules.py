"""Imports the user's own code, named on the command line."""

import importlib
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from otel_agent_obs._toolsets.tool_checks import ToolChecks


class NotLoaded(Exception):
    """Its text names the module and the cause."""


def load(name: str) -> ModuleType:
    """A module by its name, looked for in the current folder too, or by its file's path."""
    is_path = name.endswith(".py")
    path = Path(name).expanduser().resolve()
    if is_path and not path.is_file():
        raise NotLoaded(f"{name}: there is no such file")
    sys.path.insert(0, str(path.parent if is_path else Path.cwd()))
    try:
        return importlib.import_module(path.stem if is_path else name)
    except (Exception, SystemExit) as error:
        raise NotLoaded(
            f"{name} does not load: {_place(error)}{type(error).__name__}: {error}"
        ) from error


def named(reference: str, kind: str, fits: Callable[[object], bool]) -> Any:
    """What `MODULE:NAME` refers to."""
    module, _, name = reference.rpartition(":")
    if not (module and name.isidentifier()):
        file = reference if reference.endswith(".py") else "shop_checks.py"
        raise NotLoaded(
            f"{reference}: write it as MODULE:NAME, such as {file}:checks, "
            f"where NAME is the {kind} in that module"
        )
    if not fits(found := getattr(load(module), name, None)):
        raise NotLoaded(f"{module} has no {kind} named {name!r}")
    return found


def tool_checks(reference: str) -> ToolChecks:
    checks: ToolChecks = named(reference, "obs.ToolChecks", lambda it: isinstance(it, ToolChecks))
    return checks


def _place(error: BaseException) -> str:
    """The last line of a module's body that ran. A syntax error names its own."""
    bodies = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    return f"{Path(bodies[-1].filename).name}, line {bodies[-1].lineno}: " if bodies else ""
