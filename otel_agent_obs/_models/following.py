"""Keeps a model's call open while its reply is still to be read from what the function returned."""

from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._models import raw
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes import streams
from otel_agent_obs._scopes.engine import Call


def followed(result: Any, call: Call) -> Any:
    """What the caller gets in place of `result`, or None if the reply is complete."""
    if raw.watch(result, call):
        return result
    if type(result) is dict and streams.is_stream(result.get("stream")):  # as boto3 gives it
        return {**result, "stream": followed(result["stream"], call)}
    if not streams.is_stream(result):
        return None
    # Whether a plain manager gives a stream is not known until it has been entered.
    if "ContextManager" not in type(result).__name__:
        call.set({_names.REQUEST_STREAM: True})
    return _StreamedReply(call, call.yielded).follow(result)


class _StreamedReply(streams.StreamedCall):
    """A manager that gives neither a stream nor a response makes the caller's block the call."""

    _is_block = False

    def derived(self, value: object) -> Any:
        try:
            if raw.watch(value, self.call):
                self.has_stream = False
                return value
        except Exception:
            faults.report("following a stream")
        given = super().derived(value)
        if not self.has_stream:
            self.call.enter()
            self._is_block = True
        return given

    def leave(self, error: BaseException | None = None) -> None:
        if self._is_block:
            self._is_block = False
            self.call.leave()
            self.call.end(error)
        super().leave()
