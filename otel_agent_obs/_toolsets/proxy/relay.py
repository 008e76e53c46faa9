"""Passes lines between a host and a server as they came, and listens in on the tool calls.

A call is *watched* if a gate or a check applies to it. Its request waits for the gate and the
baseline, and its answer for the verdict. Any other call only gets a span, and nothing waits for it.
"""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from opentelemetry import context as otel

from otel_agent_obs import _names
from otel_agent_obs._checks.reading import reads_on_threads
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.context import RUN, attached, current_run, resume
from otel_agent_obs._scopes.run import Run
from otel_agent_obs._toolsets.mcp_calls import (
    CONNECTION_CLOSED,
    PROTOCOL_VERSION,
    UNREADABLE,
    Json,
    checked_call,
    meta_of,
    object_in,
    own_params,
    task_in,
)
from otel_agent_obs._toolsets.mcp_listing import Catalog
from otel_agent_obs._toolsets.proxy.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    ErrorAnswer,
    Id,
    Message,
    as_id,
    error_line,
    line_of,
)
from otel_agent_obs._toolsets.proxy.tasks import ServerTask, TaskCancelled
from otel_agent_obs._toolsets.results import text_of
from otel_agent_obs._toolsets.tool_set import ToolSet

Write = Callable[[bytes], object]

_OUR_IDS = f"otel-agent-obs-{os.urandom(4).hex()}-"  # Unlike a host's, or another proxy's.
_MAX_REVISED = 100  # finished tasks whose revised result is kept for a host that asks late


@dataclass(eq=False)
class _Request:
    """A request of the host's or of ours, from when it is made until its answer is passed on."""

    message: Message
    is_held: bool = False  # Its answer does not go straight to the host.
    was_sent: bool = False
    answer: Message | None = None
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    call: asyncio.Task[None] | None = None  # what traces and checks it, if it is a tool call
    task: ServerTask | None = None  # if the server has answered that call with a task


class Relay:
    to_server: Write

    def __init__(self, tools: ToolSet, to_host: Write, *, is_http: bool) -> None:
        self.catalog = Catalog(self._log_absent_tools)
        self._tools = tools
        self._to_host = to_host
        self._is_http = is_http
        self._session_id = os.urandom(8).hex()
        self._numbers = itertools.count(1)
        self._open: dict[Id | None, _Request] = {}
        self._tasks: dict[Id | None, ServerTask] = {}
        self._work: set[asyncio.Task[None]] = set()
        self._watched: set[asyncio.Task[None]] = set()  # the work that the exit should wait for
        self._has_listed = self._server_is_gone = False

    @property
    def is_busy(self) -> bool:
        methods = (request.message.method for request in self._open.values())
        return bool(self._watched) or any(method != "subscriptions/listen" for method in methods)

    # --- From the host ---

    async def from_host(self, line: bytes) -> None:
        message = Message.of(line)
        # With a second `method` or `name`, any message might be a checked call to the server.
        if (self._tools.gate or self._tools.checks) and message.is_ambiguous(levels=2):
            reason = "A message must be one line, with no key twice."
            return self._refuse(message, INVALID_REQUEST, reason)
        for part in message.parts:
            if objection := self._objection(part, message):
                return self._refuse(message, *objection)
        requests = [r for part in message.parts if (r := self._note(part)) is not None]
        calls = [request for request in requests if message.is_whole and _tool_in(request.message)]
        if message.batch or not calls:
            self._send(line, *requests)
        for request in calls:
            request.is_held = self._is_watched(request.message)
            request.call = self._start(self._call(request), is_watched=request.is_held)
        return await asyncio.sleep(0)  # A call that waits for nothing is sent before the next line.

    def _is_watched(self, message: Message) -> bool:
        """Whether the server might take this for a call that a gate or a check applies to."""
        if message.is_whole and message.method not in ("tools/call", UNREADABLE):
            return False
        checks, tool = self._tools.checks, _tool_in(message) if message.is_whole else None
        return bool(self._tools.gate or (checks.get(tool) if tool else checks))

    def _objection(self, part: Message, whole: Message) -> tuple[int, str] | None:
        """Why a message cannot be passed on: what ran would not be what the checks had seen."""
        earlier = self._open.get(part.id) if part.is_request else None
        is_watched = self._is_watched(part)
        if earlier and (earlier.is_held or is_watched):
            return INVALID_REQUEST, "A request with this id is still open."
        if not is_watched:
            return None
        if not (part.is_whole and part.method == "tools/call"):
            return PARSE_ERROR, "A line must be one JSON-RPC message."
        if whole.batch or part.id is None:
            return INVALID_REQUEST, "A checked tool call needs an id, and cannot be in a batch."
        if not (_tool_in(part) and isinstance(part.params.get("arguments"), dict | None)):
            return INVALID_PARAMS, "A tool call needs a name, and a JSON object as its arguments."
        if not part.is_parsed or part.is_ambiguous():
            return INVALID_PARAMS, "A checked tool call must be valid JSON, with no key twice."
        return None

    def _refuse(self, message: Message, code: int, reason: str) -> None:
        ids = [part.id for part in message.parts if part.is_request]
        errors = [error_line(id, code, reason) for id in ids or [None]]
        self._to_host(b"[%s]" % b",".join(errors) if message.batch and ids else errors[0])

    def _note(self, part: Message) -> _Request | None:
        if part.is_request and part.id not in self._open:
            return self._open.setdefault(part.id, _Request(part))
        if part.method == "notifications/cancelled":
            request = self._open.get(as_id(part.params.get("requestId")))
            # Once the server has answered, the write is done, and its check should finish.
            if request and request.answer is None:
                del self._open[request.message.id]
                if request.call:
                    request.call.cancel()
        return None

    def _send(self, line: bytes, *requests: _Request) -> None:
        for request in requests:
            request.was_sent = True
            if self._server_is_gone:
                self.hear(_connection_closed(request))
        self.to_server(line)

    # --- From the server ---

    def from_server(self, line: bytes) -> None:
        self.hear(Message.of(line))

    def hear(self, message: Message) -> None:
        if not message.is_whole:
            self._to_host(message.line)
            if message.is_answer and (request := self._request_for(message.id)):
                reason = "The server's answer is not JSON."
                self.from_server(error_line(request.message.id, PARSE_ERROR, reason))
            return
        passing = [part.line for part in message.parts if self._passes(part)]
        for each in [message.line] if len(passing) == len(message.parts) else passing:
            self._to_host(each)

    def _passes(self, message: Message) -> bool:
        """Take note of a message, and say whether it goes to the host now."""
        if message.method == "notifications/tools/list_changed":
            self.catalog.is_current = False
        elif message.method == "notifications/tasks" and (task := self._task_named_by(message)):
            task.hear_state(message.params)
        if not message.is_answer:
            return True
        if (request := self._request_for(message.id)) is None:
            return not str(message.id).startswith(_OUR_IDS)  # as for a read that was given up
        if request.answer is not None:  # A second answer must not overtake the one that is held.
            return False
        request.answer = message
        request.answered.set()
        if request.is_held or self._waits_for_a_verdict(request, message):
            return False
        if request.message.method == "tools/list":
            self.catalog.hear(message.fields.get("result"))
        del self._open[request.message.id]
        return True

    def _request_for(self, id: Id | None) -> _Request | None:
        """Some servers turn a number into text, and some hosts put up with that."""
        if id in self._open:
            return self._open[id]
        return next((request for key, request in self._open.items() if str(key) == str(id)), None)

    def _task_named_by(self, message: Message) -> ServerTask | None:
        return self._tasks.get(as_id(message.params.get("taskId")))

    def _waits_for_a_verdict(self, request: _Request, answer: Message) -> bool:
        """Learn what the host has found out about a task, and hold back a watched task's end."""
        method = str(request.message.method)
        if method.startswith("tasks/") and (task := self._task_named_by(request.message)):
            task.hear(method, answer)
            if task.is_watched and task.has_ended:
                request.is_held = True
                self._start(self._answer_once_judged(request, task), is_watched=True)
        return request.is_held

    async def _answer_once_judged(self, request: _Request, task: ServerTask) -> None:
        """A host that heard sooner could change the state again before it was read back."""
        assert request.answer
        try:
            await task.judged.wait()
        finally:
            self._answer(request, task.as_told(request.message.method, request.answer))

    def _answer(self, request: _Request, line: bytes) -> None:
        """Give the host the answer to a held request, unless it has had one or has cancelled."""
        if request.is_held and self._open.get(request.message.id) is request:
            del self._open[request.message.id]
            self._to_host(line)

    # --- A tool call ---

    async def _call(self, request: _Request) -> None:
        try:
            result = await self._checked(request)
            if request.task:
                request.task.revise(result)
            elif request.is_held:
                self._answer(request, _line_with(result, request))
        except asyncio.CancelledError:
            if request.answer:
                self._answer(request, request.answer.line)
            request.is_held = False
            raise
        except Exception as error:
            self._failed(request, error)
        finally:
            if request.task:
                self._retire(request.task)

    def _failed(self, request: _Request, error: Exception) -> None:
        if request.task and isinstance(error, ErrorAnswer | TaskCancelled | TimeoutError):
            return  # The host learns from the server how the task has ended.
        if request.answer and isinstance(error, ErrorAnswer):
            self._answer(request, _with_notes(request.answer, error))
            return
        faults.report("checking a tool call")
        if request.is_held:  # as when a check's `otherwise` function raises
            reason = f"The checks raised {type(error).__name__}."
            self._answer(request, error_line(request.message.id, INTERNAL_ERROR, reason))
        elif not request.was_sent:
            self._send(request.message.line, request)

    async def _checked(self, request: _Request) -> Any:
        params = request.message.params
        tool = params["name"]

        async def list_page(cursor: Json) -> Any:
            return (await self._ask("tools/list", cursor | own_params(params))).result()

        async def read(read_params: Json) -> Any:
            return (await self._ask("tools/call", read_params)).result()

        # Over HTTP, a schema of the 2026 revision may ask for an argument as a header too.
        if self._tools.checks.get(tool) or (self._is_http and PROTOCOL_VERSION in meta_of(params)):
            await self.catalog.refresh(list_page)
        elif self._tools.checks and not self._has_listed:  # A check may have misspelt this tool.
            self._has_listed = True
            self._start(self.catalog.refresh(list_page), is_watched=False)

        reads_on_threads.set(True)  # A plain `read` that hangs must not stop the relay.
        send, declared = partial(self._result_of, request), self.catalog.arguments(tool)
        with resume(meta_of(params)), self._in_session():
            return await checked_call(self._tools, params, send, read, declared)

    def _in_session(self) -> contextlib.AbstractContextManager[None]:
        """A gate keeps an approval to its conversation, or else to the run that asked for it.

        So the host's session counts as one run. Each call gets a new `Run` with that id, since
        one that lived as long as the session would keep a record of every call.
        """
        ids = run.ids if (run := current_run()) else {}
        if self._tools.gate is None or _names.CONVERSATION_ID in ids:
            return contextlib.nullcontext()
        return attached(otel.set_value(RUN, Run({**ids, _names.RUN_ID: self._session_id})))

    async def _result_of(self, request: _Request, params: Json) -> Any:
        """Send the call, with the arguments that the gate has let through."""
        message = request.message
        if "traceparent" not in meta_of(message.params):  # The host's `_meta` stays as it is.
            params = message.params | {key: params[key] for key in params.keys() - {"_meta"}}
        if not request.was_sent:
            self._send(message.edited(params=params), request)
        await request.answered.wait()
        assert request.answer
        result = request.answer.result()
        if (task_id := task_in(result)) is None:
            return result

        # The host goes on, but there is nothing to read back until the task ends.
        task = request.task = self._tasks[task_id] = ServerTask(task_id, result, request.is_held)
        self._answer(request, request.answer.line)
        if not request.is_held:
            return await task.result()
        polling = self._start(task.poll(self._ask, own_params(params)), is_watched=False)
        try:
            return await task.result()
        finally:
            polling.cancel()

    def _retire(self, task: ServerTask) -> None:
        task.judged.set()
        done = [each for each in self._tasks.values() if each.judged.is_set()]
        kept = [each for each in done if each.revised is not None][-_MAX_REVISED:]
        for each in set(done) - set(kept):
            del self._tasks[each.id]

    def _log_absent_tools(self, offered: Collection[str]) -> None:
        self._has_listed = True
        if faults.is_new("absent tools") and (missing := self._tools.missing(offered)):
            faults.logger.warning(
                "The checks name tools that the server does not list: %s", missing
            )

    # --- Requests and work of our own ---

    async def _ask(self, method: str, params: Json) -> Message:
        id = f"{_OUR_IDS}{next(self._numbers)}"
        line = line_of(id=id, method=method, params=params)
        request = self._open[id] = _Request(Message(line, {"id": id, "method": method}), True)
        try:
            self._send(line, request)
            await request.answered.wait()
        finally:
            del self._open[id]
            if request.answer is None:
                self.to_server(line_of(method="notifications/cancelled", params={"requestId": id}))
        assert request.answer
        return request.answer

    def _start(self, work: Coroutine[Any, Any, None], *, is_watched: bool) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        for tasks in (self._work, self._watched) if is_watched else (self._work,):
            tasks.add(task)
            task.add_done_callback(tasks.discard)
        return task

    # --- The end ---

    def server_closed(self) -> None:
        """Answer all that the server has left open, and from now on all that it is sent."""
        self._server_is_gone = True
        for request in list(self._open.values()):
            if request.answer is None and (request.was_sent or not request.is_held):
                self.hear(_connection_closed(request))
        for task in self._tasks.values():
            task.end(error=ErrorAnswer({"code": CONNECTION_CLOSED}))

    async def give_up(self) -> None:
        """Cancel the open calls, and see that each has its verdict and its record in the store."""
        await asyncio.sleep(0)  # A call whose answer has just come ends as it really did.
        work = list(self._work)
        for task in work:
            task.cancel()
        await asyncio.gather(*work, return_exceptions=True)


def _tool_in(message: Message) -> str | None:
    name = message.params.get("name") if message.method == "tools/call" else None
    return name if isinstance(name, str) and name.strip() else None


def _line_with(result: Json, request: _Request) -> bytes:
    """The answer to a watched call, with the result that the gate and the checks have left."""
    id, answer = request.message.id, request.answer
    if answer:
        is_the_servers = result is answer.result()
        return answer.line if is_the_servers else answer.edited(result=result)
    if request.message.params.get("task") is not None:
        # A host that asked for a handle cannot take a refusal as a result.
        return error_line(id, INVALID_REQUEST, text_of(result["content"]))
    return line_of(id=id, result=result)


def _with_notes(answer: Message, error: ErrorAnswer) -> bytes:
    """Under `tell`, the exception carries the verdict as a note."""
    if not (isinstance(error.message, str) and (notes := getattr(error, "__notes__", ()))):
        return answer.line
    message = "\n\n".join([error.message, *notes])
    return answer.edited(error=object_in(answer.fields, "error") | {"message": message})


def _connection_closed(request: _Request) -> Message:
    return Message.stand_in(request.message.id, CONNECTION_CLOSED, "Connection closed")
