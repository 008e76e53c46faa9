"""The gated call that the present code is a part of, and its idempotency key."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from otel_agent_obs._checks.reads import in_read

if TYPE_CHECKING:  # A program that only checks does not load the store.
    from otel_agent_obs._store.repeats import Try

KEY = "idempotency_key"

current_try: ContextVar["Try | None"] = ContextVar("agent_obs.try", default=None)
saved_key: ContextVar[str | None] = ContextVar("agent_obs.saved_key", default=None)  # in `recheck`


@contextlib.contextmanager
def trying(this: "Try | None") -> Iterator[None]:
    """A gate without a store leaves that of an enclosing gate in force."""
    token = current_try.set(this or current_try.get())
    try:
        yield
    finally:
        current_try.reset(token)


def idempotency_key() -> str:
    """A key to send to the provider: new for a new call, and the same for each repeat of it.

    It is a random UUID, which the gate's store keeps, so it is the same in every process. A check
    gets it through a parameter named `idempotency_key`. Once a repeat that asked for the key has
    returned, the earlier tries are settled.

    Example:
        >>> sent = []
        >>> @obs.Gate(store=obs.Store("agent.db"), failed=lambda status: status == 504)
        ... def pay(invoice):
        ...     sent.append(obs.idempotency_key())
        ...     return 504
        >>> pay("INV-7"), pay("INV-7"), sent[0] == sent[1]
        (504, 504, True)

    Raises:
        RuntimeError: It was called outside a function that is gated with a store. A thread that
            the function starts needs `obs.bind`. Or the store lacks the table that keeps keys.
    """
    if key := saved_key.get():
        return key
    this = current_try.get()
    if this is None:
        raise RuntimeError(
            "idempotency_key() works only inside a function that has a Gate with a store; "
            "in a thread that it starts, use obs.bind."
        )
    if this.why_no_key:
        raise RuntimeError(this.why_no_key)
    if not in_read.get():  # A read sends the provider nothing to act on.
        this.asked_for_key = True
    return this.key
