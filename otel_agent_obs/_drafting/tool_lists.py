"""Reads tools in the form of MCP or of a model's provider, however they were saved."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otel_agent_obs._drafting.json_values import json_values

# `inputSchema`, `input_schema` and `parameters`, or a library's own word for them.
_SCHEMA_KEY = re.compile(r"(input|args)_?schema|parameters(_?json_?schema)?", re.IGNORECASE)
_GROUP_KEYS = ("tools", "functionDeclarations", "function_declarations")
_WRAPPER_KEYS = (*_GROUP_KEYS, "functions", "result", "body", "config", "toolConfig")


class BadToolList(Exception):
    """The input is no list of tools. The message is one line and names the cause."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    types: frozenset[str]  # JSON types other than null; empty if the schema does not say
    required: bool
    nullable: bool
    choices: tuple[Any, ...] = ()  # the values that it may have, if the schema lists them
    item_keys: tuple[str, ...] = ()  # the keys of a list's items, if the schema names them
    description: str = ""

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


def saved_tools(paths: Sequence[Path]) -> list[Tool]:
    """The tools in some files, or in the files of some folders."""
    found = []
    for path in paths:
        for file in _files_in(path) if path.is_dir() else [path]:
            found += parse(file.read_bytes(), str(file))
    return _distinct(found)


def parse(data: bytes, name: str) -> list[Tool]:
    """The tools in one JSON value, or in several that follow each other, as in JSON Lines."""
    try:
        return _tools(list(json_values(data)))
    except ValueError as error:
        raise BadToolList(f"{name}: it is not JSON: {error}") from None
    except BadToolList as error:
        raise BadToolList(f"{name}: {error}") from None


def tools_of(document: Any) -> list[Tool]:
    """The tools in a list, or in a request or reply that holds one."""
    return _tools([document])


def _files_in(folder: Path) -> list[Path]:
    """The folder's JSON files. If none is named as one, then all its files that are not hidden."""
    files = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    if not files:
        raise BadToolList(f"{folder}: the folder has no files")
    return [file for file in files if "json" in file.suffix.lower()] or files


def _tools(documents: Sequence[Any]) -> list[Tool]:
    # A server's pages may have been joined, and then only the last one has no next.
    pages = (_entries(page, number == len(documents)) for number, page in enumerate(documents, 1))
    entries = [entry for page in pages for entry in page]
    tools = [tool for number, entry in enumerate(entries, 1) if (tool := _tool(entry, number))]
    if not tools:
        raise BadToolList("it lists no tools")
    return _distinct(tools)


def _distinct(tools: Iterable[Tool]) -> list[Tool]:
    by_name: dict[str, Tool] = {}
    for tool in tools:
        if by_name.setdefault(tool.name, tool) != tool:
            raise BadToolList(f"two different tools are named {tool.name!r}")
    return list(by_name.values())


def _entries(document: Any, is_last: bool) -> list[Any]:
    if isinstance(document, list):
        return [tool for entry in document for tool in _members(entry)]
    if isinstance(document, dict):
        if is_last and document.get("nextCursor"):
            raise BadToolList("it is only the first page of the tools; name the server instead")
        for key in _WRAPPER_KEYS:
            if isinstance(document.get(key), list | dict):
                return _entries(document[key], is_last)
        if "mcpServers" in document:
            raise BadToolList("it is a host's configuration; give one server's command after --")
        if "error" in document:
            raise BadToolList("it is a server's error reply, and lists no tools")
        if document.keys() & {"name", "type", "function", "toolSpec"}:
            return _members(document)
    raise BadToolList('expected a list of tools, an object with one under "tools", or one tool')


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
        raise BadToolList(f"tool {number} is not an object with a name and parameters")
    described = _object(entry.get("function")) or entry
    schemas = (value for key, value in described.items() if _SCHEMA_KEY.fullmatch(key))
    schema = next((schema for schema in schemas if schema is not None), None)
    if schema is None and entry.get("type") not in (None, "function", "custom"):
        return None  # The model's provider runs it, as with web search: no call comes this way.
    name = described.get("name")
    if not (isinstance(name, str) and name.strip()):
        raise BadToolList(f"tool {number} has no name")
    if not isinstance(schema, dict | None):
        raise BadToolList(f"the parameters of {name!r} are not a JSON Schema object")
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
        _parameter(name, _options(part, schema), name in required, schema)
        for name, part in properties.items()
        if name.strip()
    )


def _parameter(
    name: str, options: list[Mapping[str, Any]], required: bool, schema: Mapping[str, Any]
) -> Parameter:
    declared = (kind for each in options for kind in _array(each.get("type")) or [each.get("type")])
    types = frozenset(kind.lower() for kind in declared if isinstance(kind, str))
    nullable = "null" in types or any(each.get("nullable") is True for each in options)
    choices = (c for each in options for c in _array(each.get("enum")) or [each.get("const")])
    items = (item for each in options for item in _options(each.get("items"), schema))
    return Parameter(
        name,
        types - {"null"},
        required,
        nullable,
        choices=tuple(choice for choice in choices if choice is not None),
        item_keys=tuple(key for item in items for key in _object(item.get("properties"))),
        description=str(options[0].get("description") or ""),
    )


def _options(part: Any, schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """A part of a schema, with its alternatives and whatever they refer to."""
    part = _object(part)
    others = (other for key in ("anyOf", "oneOf", "allOf") for other in _array(part.get(key)))
    options = [part, *map(_object, others)]
    return options + [_referred(option.get("$ref"), schema) for option in options]


def _referred(reference: Any, schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """What `#/$defs/Order` points to. Generators put a named model's fields there."""
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return {}
    for key in reference.split("/")[1:]:
        schema = _object(schema.get(key))
    return schema


def _object(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _array(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
