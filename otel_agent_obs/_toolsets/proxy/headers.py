"""The HTTP headers that MCP wants beside a request. A host that speaks stdio sends none."""

from collections.abc import Iterable
from typing import Any

from mcp.shared import inbound
from mcp_types import JSONRPCNotification, JSONRPCRequest

from otel_agent_obs._toolsets.mcp_calls import PROTOCOL_VERSION, Json, meta_of


class Headers:
    def __init__(self, tools: Iterable[Json]) -> None:
        self._session_version: str | None = None
        self._mirrored: dict[str, Any] = {}  # for each tool, the arguments that become headers
        self._learn_tools(tools)

    def learn(self, method: str, result: Json) -> None:
        if method == "initialize":
            self._session_version = result.get("protocolVersion")
        elif method == "tools/list":
            self._learn_tools(result.get("tools") or ())

    def _learn_tools(self, tools: Iterable[Json]) -> None:
        for tool in tools:
            if inbound.find_invalid_x_mcp_header(schema := tool.get("inputSchema")) is None:
                self._mirrored[tool.get("name", "")] = inbound.x_mcp_header_map(schema)

    def of(self, message: JSONRPCRequest | JSONRPCNotification) -> dict[str, str]:
        params = message.params or {}
        if not isinstance(version := meta_of(params).get(PROTOCOL_VERSION), str):
            session = None if message.method == "initialize" else self._session_version
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: session} if session else {}
        headers = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: version,
            inbound.MCP_METHOD_HEADER: message.method,
        }
        name = params.get(inbound.NAME_BEARING_METHODS.get(message.method, ""))
        if isinstance(name, str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            if message.method == "tools/call":
                arguments = params.get("arguments") or {}
                headers |= inbound.mcp_param_headers(self._mirrored.get(name, {}), arguments)
        return headers
