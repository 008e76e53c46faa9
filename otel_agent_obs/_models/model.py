"""The scope `model`."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from otel_agent_obs import _names
from otel_agent_obs._models.call import ModelCall
from otel_agent_obs._models.replies.fields import label
from otel_agent_obs._payload.policy import Display, Policy
from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.parameters import Parameters
from otel_agent_obs._scopes.scope import NO_INPUT, Scope, applied
from otel_agent_obs._scopes.validation import require_text
from otel_agent_obs._scopes.wrapping import Begin, wrap

F = TypeVar("F", bound=Callable[..., Any])


class _ModelScope(Scope):
    """A model's call follows its own streams, since it reads their chunks."""

    def _around(self, fn: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
        return wrap(fn, begin, lambda call, result: call.returned(result))


@overload
def model(name: F, /) -> F: ...
@overload
def model(
    name: str | None = None,
    *,
    provider: str | None = None,
    operation: str = "chat",
    display: Display | None = None,
    ignore: Iterable[str] = (),
    input: object = ...,
) -> Scope: ...
def model(
    name: Any = None,
    *,
    provider: str | None = None,
    operation: str = _names.CHAT,
    display: Display | None = None,
    ignore: Iterable[str] = (),
    input: object = NO_INPUT,
) -> Any:
    """Trace a call to a model, with its usage and cost. A stream is followed to its last chunk.

    Args:
        name: The model. By default it is the function's `model` argument, else the reply's.
        provider: Who serves it. By default, the vendor whose form the reply has.
        operation: The first word of the span's name, such as `"chat"` or `"embeddings"`.
    """
    policy = Policy(display)
    known = {_names.OPERATION: require_text("operation", operation)}
    if provider is not None:
        known[_names.PROVIDER] = require_text("provider", provider)
    named = require_text("the name of a model", name) if isinstance(name, str) else None

    def prepare(parameters: Parameters) -> Begin:
        declared = "model" in parameters.names

        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
            asked = named or label(kwargs.get("model"))
            if declared and not asked:
                asked = label(parameters.bind(args, kwargs).get("model"))
            if not asked:
                return ModelCall(operation, known, policy)
            return ModelCall(f"{operation} {asked}", {**known, _names.REQUEST_MODEL: asked}, policy)

        return start

    return applied(_ModelScope(prepare, input, ignore), name)
