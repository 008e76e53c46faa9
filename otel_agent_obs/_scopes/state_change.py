"""The scope `state_change`."""

from collections.abc import Iterable
from typing import Any

from otel_agent_obs import _names
from otel_agent_obs._payload.canonical import decode, encode_state
from otel_agent_obs._payload.delta import delta
from otel_agent_obs._payload.policy import Display, Policy
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.functions import is_async
from otel_agent_obs._runtime.signatures import NO_PARAMETERS, Filled, Parameters
from otel_agent_obs._runtime.validation import require_text
from otel_agent_obs._scopes.decorating import Begin
from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.scope import NO_INPUT, Scope

_IMMUTABLE = (str, bytes, int, float, frozenset, type(None))


def state_change(
    name: str,
    value: object,
    *,
    display: Display | None = None,
    ignore: Iterable[str] = (),
    input: object = NO_INPUT,
) -> Scope:
    """A block that records which fields of the agent's own state changed inside it.

    Example:
        >>> cart = {"items": []}
        >>> with obs.state_change("cart", cart):
        ...     cart["items"].append("kettle")

    Args:
        name: Names the state in the span.
        value: A mutable object, or a function that returns the state. It is read on entry and on
            exit.
        display: How to show fields, such as `{"card": "mask"}`.
        ignore: Keys of `input` to leave out.
        input: What to record as the block's input.

    Raises:
        TypeError: `value` is immutable or async, so no change could be seen.
    """
    require_text("the name of a state_change", name)
    policy = Policy(display)
    if isinstance(value, _IMMUTABLE) or is_async(value):
        raise TypeError(
            "state_change needs a mutable object, or a plain function that returns the state, "
            "such as lambda: order.status"
        )
    if callable(value):
        Filled("state_change's function", value, NO_PARAMETERS)

    def prepare(parameters: Parameters) -> Begin:
        if parameters is not NO_PARAMETERS:
            raise TypeError("state_change is a block: with obs.state_change(name, value): ...")
        return lambda invocation: _StateCall(name, value, policy)

    return Scope(prepare, input, ignore)


class _StateCall(Call):
    _before: Any = NO_INPUT

    def __init__(self, name: str, value: object, policy: Policy) -> None:
        super().__init__(f"{_names.STATE} {name}", {}, policy)
        self._value = value
        if self.recording:
            try:
                self._before = self._read(_names.STATE_BEFORE_DIGEST)
            except Exception:
                faults.report("reading the state on entry")

    def ending(self, error: BaseException | None) -> None:
        super().ending(error)
        if self._before is not NO_INPUT:
            changes, count = delta(self._before, self._read(_names.STATE_AFTER_DIGEST))
            self.set({_names.STATE_CHANGED: count})
            self.capture(_names.STATE_DELTA, changes, _names.STATE_DELTA_DIGEST, is_input=True)

    def _read(self, digest_key: str) -> Any:
        state = decode(encode_state(self._value() if callable(self._value) else self._value))
        # As input, so that whatever a policy masks in either state stays masked in the delta.
        self.capture(None, state, digest_key, is_input=True)
        return state
