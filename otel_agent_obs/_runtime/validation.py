"""Validates the arguments of the public API. Each error names the argument and the fix."""

import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal

from otel_agent_obs._runtime.functions import is_async

Detail = Literal["summary", "transparent"]

_A_CENTURY = 100 * 365 * 86400  # Much longer, and a thread could not be told to wait for it.


def require_text(role: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError(f"{role} must be a string that is not empty, not {value!r}")
    return value


def require_bool(role: str, value: object, advice: str = "") -> bool:
    """A function, or the text "false", would otherwise be taken for True."""
    if not isinstance(value, bool):
        raise TypeError(f"{role} must be True or False, not a {type(value).__name__}{advice}")
    return value


def require_detail(detail: object, role: str = "detail") -> Detail:
    if detail == "summary":
        return "summary"
    if detail == "transparent":
        return "transparent"
    raise ValueError(f"{role} must be 'summary' or 'transparent', not {detail!r}")


def require_period(role: str, seconds: object) -> None:
    if (
        type(seconds) is bool
        or not isinstance(seconds, int | float)
        or not 0 < seconds <= _A_CENTURY
    ):
        raise ValueError(f"{role} must be a number of seconds above 0, not {seconds!r}")


def require_ignore(ignore: Iterable[str]) -> frozenset[str]:
    names = frozenset(
        ignore if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]
    )
    if not all(isinstance(name, str) for name in names):
        raise TypeError("ignore takes the names of parameters, such as ignore=['session']")
    return names


def require_exceptions(
    role: str, types: type[BaseException] | Iterable[type[BaseException]]
) -> tuple[type[BaseException], ...]:
    found = tuple(types) if isinstance(types, Iterable) else (types,)
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in found):
        raise TypeError(f"{role} takes exception classes, such as {role}=(PermissionError,)")
    return found


def require_callback(
    role: str, fn: Callable[..., Any], takes: tuple[str, ...], can_await: bool
) -> None:
    if is_async(fn) and not can_await:
        raise TypeError(f"{role} can be async only on an async function")
    try:
        inspect.signature(fn).bind(*takes)
    except TypeError:
        raise TypeError(f"{role} must take ({', '.join(takes)})") from None
    except (ValueError, NameError):  # It has no signature that can be read.
        if fn is str and len(takes) > 1:
            raise TypeError(
                f"{role} must take ({', '.join(takes)}); for the sentence alone, "
                "use lambda result, verdict: str(verdict)"
            ) from None


def require_answer(name: str, answer: object, actor: object) -> None:
    """A truthy "no" must not pass for a yes, nor a decision go on record under no name."""
    if not isinstance(answer, bool):
        raise TypeError(f"{name} must be True or False, not a {type(answer).__name__}.")
    if not isinstance(actor, str) or not actor.strip():
        raise ValueError("actor must be a non-empty string that names who decided.")


def require_timeout(seconds: object) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"timeout must be a number of seconds, not {seconds!r}")
    if math.isnan(seconds):
        raise ValueError("timeout must be a number of seconds, not nan")
