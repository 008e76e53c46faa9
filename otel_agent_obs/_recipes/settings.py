"""What every recipe asks of its settings: options for `check`, and names of a tool's arguments."""

from collections.abc import Mapping
from typing import Any

from otel_agent_obs._checks.check import CheckDecorator, check
from otel_agent_obs._scopes.decorating import Callee

_SET_FOR_EACH_CALL = ("name", "read", "expect", "known", "target", "locate", "baseline")
_NEED_ONE_FIXED_CHECK = ("within", "store")


def template_with(recipe: str, options: Mapping[str, Any]) -> CheckDecorator:
    """A check with the user's options. Each call amends its name, target, read and expectation."""
    for name in (*_SET_FOR_EACH_CALL, *_NEED_ONE_FIXED_CHECK):
        if name in options:
            raise TypeError(f"{recipe} does not take {name}=; it makes a check for each call")
    return check(recipe, read=lambda: None, expect=None, **options)


def require_parameter(recipe: str, keyword: str, name: str, callee: Callee) -> None:
    """The recipe's `keyword=name` must name one of the tool's parameters."""
    parameters = callee.parameters
    if not (name in parameters.names or parameters.takes_keywords):
        raise TypeError(
            f"{recipe} looks for the argument {name!r}, which is no parameter of "
            f"{parameters.function}(). Set {keyword}= to one of: "
            f"{', '.join(sorted(parameters.names)) or 'nothing'}"
        )
