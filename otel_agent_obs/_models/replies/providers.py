"""Tells who serves a call when there is no reply to tell by, as after a failure."""

import inspect

from otel_agent_obs._runtime.functions import without_partials

# The conventions' names, by the start of a client's or an integration's name.
_BY_CLIENT = {
    "openai": "openai",
    "anthropic": "anthropic",
    "google.genai": "gcp.gemini",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ollama": "ollama",
    "xai": "x_ai",
    **dict.fromkeys(["botocore", "aiobotocore", "bedrock", "aws"], "aws.bedrock"),
}
_BY_MODEL = {"gpt-": "openai", "claude-": "anthropic", "gemini-": "gcp.gemini"}

KNOWN = frozenset(_BY_CLIENT.values())


def of_function(fn: object) -> str | None:
    """The vendor whose client `fn` is a method of."""
    fn = without_partials(fn)
    owner = getattr(fn, "__self__", None) if inspect.ismethod(fn) else None
    return _of_module(getattr(fn, "__module__", None)) or of_object(owner)


def of_object(value: object) -> str | None:
    """The vendor whose client made this error or reply, or the error that caused it."""
    cause = (value.__cause__ or value.__context__) if isinstance(value, BaseException) else None
    classes = (*type(value).__mro__, *type(cause).__mro__)
    return next(filter(None, (_of_module(cls.__module__) for cls in classes)), None)


def of_model(model: str | None) -> str | None:
    return next(
        (name for start, name in _BY_MODEL.items() if (model or "").startswith(start)), None
    )


def of_integration(name: str | None) -> str | None:
    """The provider that LangChain calls by this name."""
    return name and (_BY_CLIENT.get(name.removesuffix("_converse")) or name)


def _of_module(module: object) -> str | None:
    path = f"{module}.".removeprefix("langchain_")
    return next((name for top, name in _BY_CLIENT.items() if path.startswith(f"{top}.")), None)
