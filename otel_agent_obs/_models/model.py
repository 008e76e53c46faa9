"""The scope `model`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast, overload

from otel_agent_obs import _names
from otel_agent_obs._models.call import ModelCall
from otel_agent_obs._models.replies import providers
from otel_agent_obs._models.replies.fields import label
from otel_agent_obs._models.replies.messages import MODEL_ARGUMENTS
from otel_agent_obs._payload.policy import Display, Policy
from otel_agent_obs._runtime.signatures import Parameters
from otel_agent_obs._runtime.validation import require_text
from otel_agent_obs._scopes.decorating import Begin, traced
from otel_agent_obs._scopes.driver import Invocation
from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.scope import NO_INPUT, Scope, applied

F = TypeVar("F", bound=Callable[..., Any])


class _ModelScope(Scope):
    """A model's call follows its own streams, since it reads their chunks."""

    def _around(
        self, fn: Callable[..., Any], parameters: Parameters, begin: Begin
    ) -> Callable[..., Any]:
        client = providers.of_function(fn)

        def begin_at_client(invocation: Invocation) -> Call:
            call = cast(ModelCall, begin(invocation))
            call.client = client
            return call

        return traced(fn, parameters, begin_at_client, lambda call, result: call.returned(result))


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

    It reads the replies of OpenAI, Anthropic, Gemini, Bedrock Converse, Ollama and LangChain, as
    the clients' objects or as dicts. Use it as a decorator, on a client's method, or as a block.

    Example:
        >>> @obs.model
        ... def ask(prompt, model="gpt-4o"):
        ...     obs.current().set_usage(input_tokens=12, output_tokens=2)
        ...     return "Sent."
        >>> ask("Where is order A1?")
        'Sent.'

    Args:
        name: The model. By default it is the function's `model` or `modelId` argument, else the
            one that the reply names.
        provider: Who serves it. By default, the vendor whose form the reply has; after a failure,
            the vendor of the client, of the error or of the model's name. If it is given, only
            that provider's prices apply.
        operation: The first word of the span's name, such as `"chat"` or `"embeddings"`.
        display: Rules that mask, hide or preview fields, also within a tool call's arguments.
        ignore: Parameters that are not input.
        input: For a block: its messages, or a dict of its arguments.

    Raises:
        TypeError: `name`, `provider` or `operation` is not a string with something in it.
    """
    policy = Policy(display)
    known = {_names.OPERATION: require_text("operation", operation)}
    if provider is not None:
        known[_names.PROVIDER] = require_text("provider", provider)
    named = require_text("the name of a model", name) if isinstance(name, str) else None

    def prepare(parameters: Parameters) -> Begin:
        declared = not parameters.names.isdisjoint(MODEL_ARGUMENTS)

        def start(invocation: Invocation) -> Call:
            asked = named or _model_in(invocation.kwargs)
            if declared and not asked:
                asked = _model_in(invocation.arguments)
            if not asked:
                return ModelCall(operation, known, policy)
            return ModelCall(f"{operation} {asked}", {**known, _names.REQUEST_MODEL: asked}, policy)

        return start

    return applied(_ModelScope(prepare, input, ignore), name)


def _model_in(arguments: Mapping[str, Any]) -> str | None:
    return next(filter(None, (label(arguments.get(name)) for name in MODEL_ARGUMENTS)), None)
