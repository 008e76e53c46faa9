"""Follows a call that the server has answered with a task, until the task has a result."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from otel_agent_obs._toolsets.mcp_calls import PROTOCOL_VERSION, Json, meta_of, object_in
from otel_agent_obs._toolsets.proxy.messages import ErrorAnswer, Message, error_of

Ask = Callable[[str, Json], Awaitable[Message]]  # from a method and its parameters to the answer

_LONGEST = 24 * 3600  # seconds, after which a task that nobody has seen end is given up
_POLL_INTERVAL = 1000  # milliseconds, unless the server names another
_MIN_POLL_INTERVAL = 50


class TaskCancelled(Exception):
    """The task was stopped, perhaps after it had taken effect."""


class ServerTask:
    def __init__(self, id: str, handle: Json, is_watched: bool) -> None:
        self.id = id
        self.is_watched = is_watched  # A gate or a check waits for its result.
        self.judged = asyncio.Event()  # The call has its verdict, and its record in the store.
        self.revised: Json | None = None  # the result for the host, if it is not the server's
        self._ended = asyncio.Event()
        self._result: Any = None
        self._error: Exception | None = None
        self._interval: Any = handle.get("pollIntervalMs")

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def hear(self, method: str, answer: Message) -> None:
        """Take in the answer to anybody's request about this task."""
        if answer.is_stand_in:  # A network's fault says nothing of the task.
            return None
        if method != "tasks/result":
            return self.hear_state(object_in(answer.fields, "result"))
        try:
            return self.end(answer.result())
        except ErrorAnswer as error:
            return self.end(error=error)

    def hear_state(self, state: Json) -> None:
        """In the 2025 form a state holds no result and no error, and `tasks/result` gives them."""
        self._interval = state.get("pollIntervalMs", self._interval)
        match state:
            case {"status": "completed", "result": result}:
                self.end(result)
            case {"status": "failed", "error": _}:
                self.end(error=error_of(object_in(state, "error")))
            case {"status": "cancelled"}:
                self.end(error=TaskCancelled())

    def end(self, result: Any = None, error: Exception | None = None) -> None:
        if not self.has_ended:
            self._result, self._error = result, error
            self._ended.set()

    async def result(self) -> Any:
        async with asyncio.timeout(_LONGEST):
            await self._ended.wait()
        if self._error:
            raise self._error
        return self._result

    async def poll(self, ask: Ask, params: Json) -> None:
        """Ask the server how the task ends, in case the host never does."""
        params = {"taskId": self.id, **params}
        method = "tasks/get" if PROTOCOL_VERSION in meta_of(params) else "tasks/result"
        if method == "tasks/result":  # The server answers this one when the task ends.
            self.hear(method, await ask(method, params))
        while not self.has_ended:
            interval = self._interval if isinstance(self._interval, int) else _POLL_INTERVAL
            await asyncio.sleep(min(max(interval, _MIN_POLL_INTERVAL), _LONGEST * 1000) / 1000)
            answer = await ask(method, params)
            self.hear(method, answer)
            if answer.fields.get("error") is not None and not answer.is_stand_in:
                self.end(error=error_of(object_in(answer.fields, "error")))

    def revise(self, result: Any) -> None:
        """Take the result as the checks have left it."""
        self.revised = None if result is self._result else result

    def as_told(self, method: str, answer: Message) -> bytes:
        """The answer to a host's request about the task, with the result that the checks left."""
        state = object_in(answer.fields, "result")
        if self.revised is not None and state and method == "tasks/result":
            return answer.edited(result=self.revised)
        if self.revised is not None and "result" in state:
            return answer.edited(result=state | {"result": self.revised})
        return answer.line
