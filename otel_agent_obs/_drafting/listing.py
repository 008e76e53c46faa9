"""Reads tools in the form of MCP or of a model's provider, alone or inside a request or reply."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# `inputSchema`, `input_schema` and `parameters`, or a library's own word for them.
_SCHEMA_KEY = re.compile(r"(input|args)_?schema|parameters(_?json_?schema)?", re.IGNORECASE)
_GROUP_KEYS = ("tools", "functionDeclarations", "function_declarations")
_WRAPPER_KEYS = (*_GROUP_KEYS, "functions", "result", "body", "config", "toolConfig")


class BadListing(Exception):
    """The input is no list of tools. The message is one line and names the cause."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    types: frozenset[str]  # JSON types other than null; empty if the schema does not say
    required: bool
    nullable: bool

    @property
    def always_given(self) -> bool:
        """A strict schema requires every parameter, and lets the optional ones be null."""
        return self.required and not self.nullable


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: tuple[Parameter, ...]
    read_only: bool | None  # what its annotations say, if anything


def parse(data: bytes) -> list[Tool]:
    try:
        return tools_of(json.loads(data))
    except (ValueError, RecursionError) as error:
        raise BadListing(f"it is not JSON: {error}") from None


def tools_of(document: Any) -> list[Tool]:
    tools: dict[str, Tool] = {}
    for number, entry in enumerate(_entries(document), 1):
        tool = _tool(entry, number)
        if tool and tools.setdefault(tool.name, tool) != tool:
            raise BadListing(f"two different tools are named {tool.name!r}")
    if not tools:
        raise BadListing("it lists no tools")
    return list(tools.values())


def _entries(document: Any) -> list[Any]:
    if isinstance(document, list):
        return [tool for entry in document for tool in _members(entry)]
    if isinstance(document, dict):
        if document.get("nextCursor"):
            raise BadListing("it is only the first page of the tools; name the server instead")
        for key in _WRAPPER_KEYS:
            if isinstance(document.get(key), list | dict):
                return _entries(document[key])
        if "mcpServers" in document:
            raise BadListing("it is a host's configuration; give one server's command after --")
        if "error" in document:
            raise BadListing("it is a server's error reply, and lists no tools")
    raise BadListing('expected a list of tools, or an object with one under "tools"')


def _members(entry: Any) -> list[Any]:
    """OpenAI's namespaces and Gemini's entries hold tools of their own."""
    fields = _object(entry)
    is_envelope = fields and all(isinstance(value, dict | None) for value in fields.values())
    if is_envelope and not any(map(_SCHEMA_KEY.fullmatch, fields)):
        # Bedrock's `{"toolSpec": ...}`, or a tool that the provider runs: `{"googleSearch": {}}`.
        return [fields[key] for key in ("toolSpec", "function") if fields.get(key)]
    return next(filter(None, (_array(fields.get(key)) for key in _GROUP_KEYS)), [entry])


def _tool(entry: Any, number: int) -> Tool | None:
    if not isinstance(entry, dict):
        raise BadListing(f"tool {number} is not an object with a name and parameters")
    described = _object(entry.get("function")) or entry
    schemas = (value for key, value in described.items() if _SCHEMA_KEY.fullmatch(key))
    schema = next((schema for schema in schemas if schema is not None), None)
    if schema is None and entry.get("type") not in (None, "function", "custom"):
        return None  # The model's provider runs it, as with web search: no call comes this way.
    name = described.get("name")
    if not (isinstance(name, str) and name.strip()):
        raise BadListing(f"tool {number} has no name")
    if not isinstance(schema, dict | None):
        raise BadListing(f"the parameters of {name!r} are not a JSON Schema object")
    return Tool(
        name,
        str(described.get("description") or ""),
        _parameters(schema or {}),
        _read_only(_object(described.get("annotations"))),
    )


def _read_only(annotations: Mapping[str, Any]) -> bool | None:
    for key in "readOnlyHint", "read_only_hint":
        if isinstance(hint := annotations.get(key), bool):
            return hint
    return False if annotations.get("destructiveHint") is True else None


def _parameters(schema: Mapping[str, Any]) -> tuple[Parameter, ...]:
    schema = _object(schema.get("json")) or schema  # as Bedrock wraps it
    parts = [schema, *map(_object, _array(schema.get("allOf")))]
    parts += [_referred(part.get("$ref"), schema) for part in parts]
    required = [n for part in parts for n in _array(part.get("required")) if isinstance(n, str)]
    properties = {n: p for part in parts for n, p in _object(part.get("properties")).items()}
    properties |= {name: {} for name in required if name not in properties}
    return tuple(
        Parameter(name, (types := _types(part)) - {"null"}, name in required, "null" in types)
        for name, part in properties.items()
        if name.strip()
    )


def _referred(reference: Any, schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """What `#/$defs/Order` points to. Generators put a named model's fields there."""
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return {}
    for key in reference.split("/")[1:]:
        schema = _object(schema.get(key))
    return schema


def _types(schema: Any) -> frozenset[str]:
    schema = _object(schema)
    options = [schema, *_array(schema.get("anyOf")), *_array(schema.get("oneOf"))]
    declared = (_object(option).get("type") for option in options)
    listed = (kind for kinds in declared for kind in _array(kinds) or [kinds])
    null = ["null"] if schema.get("nullable") is True else []
    return frozenset(kind.lower() for kind in (*listed, *null) if isinstance(kind, str))


def _object(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _array(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
