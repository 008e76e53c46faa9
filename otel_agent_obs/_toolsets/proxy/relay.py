"""Passes JSON-RPC messages between a host and a server. Only `tools/call` is looked into."""

import asyncio
import contextlib
import itertools
import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio
from mcp import MCPError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
    jsonrpc_message_adapter,
)

from otel_agent_obs._checks.reading import reads_on_threads
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.context import resume
from otel_agent_obs._toolsets.mcp_calls import Json, Send, checked_call, meta_of
from otel_agent_obs._toolsets.proxy.headers import Headers
from otel_agent_obs._toolsets.results import text_of
from otel_agent_obs._toolsets.tool_checks import ToolChecks, tool_set_of

_OUR_IDS = f"otel-agent-obs-{os.urandom(4).hex()}-"  # Unlike a host's, or another proxy's.


class Relay:
    def __init__(
        self,
        checks: ToolChecks,
        to_server: Any,
        to_host: Callable[[JSONRPCMessage], None],
        headers: Headers,
    ) -> None:
        self._checks = tool_set_of(checks)
        self._server = to_server
        self._to_host = to_host
        self._headers = headers
        self._numbers = itertools.count(1)
        self._calls: dict[RequestId, asyncio.Task[None]] = {}  # the host's open tool calls
        self._awaited: dict[RequestId, asyncio.Future[Json]] = {}  # those calls, and our reads
        self._passed: dict[RequestId, str] = {}  # the methods of the host's other open requests
        self._server_is_gone = False

    @property
    def is_busy(self) -> bool:
        return bool(self._calls or set(self._passed.values()) - {"subscriptions/listen"})

    async def from_host(self, line: bytes) -> None:
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:
            # Not passed on: the server might read a call into it that the gate has not seen.
            return self._fail(_id_in(line), INVALID_REQUEST, "A line must be one JSON-RPC message.")
        match message:
            case JSONRPCRequest(method="tools/call"):
                return self._begin(message)
            case JSONRPCNotification(method="tools/call"):
                return self._fail(None, INVALID_REQUEST, "A tool call needs an id.")
            case JSONRPCRequest():
                self._passed[message.id] = message.method
            case JSONRPCNotification(
                method="notifications/cancelled", params={"requestId": str() | int() as id}
            ):
                self._passed.pop(id, None)
                if call := self._calls.get(id):
                    call.cancel()
        return await self._to_server(message)

    def from_server(self, message: JSONRPCMessage) -> None:
        if isinstance(message, JSONRPCResponse | JSONRPCError) and message.id is not None:
            if (waiting := self._awaited.get(message.id)) and not waiting.done():
                if isinstance(message, JSONRPCError):
                    return waiting.set_exception(MCPError.from_jsonrpc_error(message))
                return waiting.set_result(message.result)
            if str(message.id).startswith(_OUR_IDS):  # a read that was given up
                return None
            method = self._passed.pop(message.id, "")
            if isinstance(message, JSONRPCResponse):
                self._headers.learn(method, message.result)
        return self._to_host(message)

    def server_closed(self) -> None:
        self._server_is_gone = True
        self._passed.clear()
        for waiting in self._awaited.values():
            if not waiting.done():
                waiting.set_exception(_connection_closed())

    async def give_up(self) -> None:
        """Cancel the open calls, and see that each has its verdict and its record in the store."""
        calls = list(self._calls.values())
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)

    def _begin(self, request: JSONRPCRequest) -> None:
        params = request.params or {}
        name, arguments = params.get("name"), params.get("arguments")
        if not (isinstance(name, str) and isinstance(arguments, dict | None)):
            reason = "A tool call needs a name, and an object as its arguments."
            return self._fail(request.id, INVALID_PARAMS, reason)
        if request.id in self._calls:
            return self._fail(request.id, INVALID_REQUEST, "A call with this id is still open.")
        call = self._calls[request.id] = asyncio.create_task(self._call(request.id, params))
        return call.add_done_callback(lambda _: self._calls.pop(request.id))

    async def _call(self, id: RequestId, params: Json) -> None:
        was_sent = has_handle = False

        async def send(params: Json) -> Json:
            nonlocal was_sent, has_handle
            was_sent = True
            match await self._ask(id, "tools/call", params):
                case {"task": {"taskId": str() as task}} as handle:
                    # The host goes on, but there is nothing to read back until the task ends.
                    has_handle = True
                    self._to_host(JSONRPCResponse(jsonrpc="2.0", id=id, result=handle))
                    return await self._ask_for_us("tasks/result", {"taskId": task})
                case result:
                    return result

        outcome = await self._checked(params, send)
        if has_handle:
            return
        if isinstance(outcome, ErrorData):
            self._to_host(JSONRPCError(jsonrpc="2.0", id=id, error=outcome))
        elif params.get("task") is not None and not was_sent:
            # A host that asked for a handle cannot take the gate's refusal as a result.
            self._fail(id, INVALID_REQUEST, text_of(outcome["content"]))
        else:
            self._to_host(JSONRPCResponse(jsonrpc="2.0", id=id, result=outcome))

    async def _checked(self, params: Json, send: Send) -> Json | ErrorData:
        read = partial(self._ask_for_us, "tools/call")
        reads_on_threads.set(True)  # A plain `read` that hangs must not stop the relay.
        try:
            with resume(meta_of(params)):
                return await checked_call(self._checks, params, send, read)
        except MCPError as error:
            message = "\n\n".join([error.message, *getattr(error, "__notes__", ())])
            return error.error.model_copy(update={"message": message})
        except Exception as error:  # as from a check's `otherwise` function
            faults.report("checking a tool call")
            reason = f"The checks raised {type(error).__name__}."
            return ErrorData(code=INTERNAL_ERROR, message=reason)

    async def _ask_for_us(self, method: str, params: Json) -> Json:
        return await self._ask(f"{_OUR_IDS}{next(self._numbers)}", method, params)

    async def _ask(self, id: RequestId, method: str, params: Json) -> Json:
        if self._server_is_gone:
            raise _connection_closed()
        waiting = self._awaited[id] = asyncio.Future[Json]()
        try:
            request = JSONRPCRequest(jsonrpc="2.0", id=id, method=method, params=params)
            await self._to_server(request)
            return await waiting
        finally:
            del self._awaited[id]

    async def _to_server(self, message: JSONRPCMessage) -> None:
        metadata = None
        if isinstance(message, JSONRPCRequest | JSONRPCNotification):
            metadata = ClientMessageMetadata(headers=self._headers.of(message))
        # If the server has gone, its stream ends, and `server_closed` tells whoever waits.
        with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            await self._server.send(SessionMessage(message, metadata))

    def _fail(self, id: RequestId | None, code: int, reason: str) -> None:
        self._to_host(
            JSONRPCError(jsonrpc="2.0", id=id, error=ErrorData(code=code, message=reason))
        )


def _id_in(line: bytes) -> RequestId | None:
    """So that a host does not wait for ever on a request that is only slightly wrong."""
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"method": _, "id": str() | int() as id}:
                return id
    return None


def _connection_closed() -> MCPError:
    return MCPError(CONNECTION_CLOSED, "Connection closed")
