"""Recognises other packages' classes by package and name, so that none has to be imported."""

from collections.abc import Iterator, Mapping

# For each class name, the top-level packages that define it.
Classes = Mapping[str, tuple[str, ...]]

INJECTED: Classes = {
    "RunContext": ("pydantic_ai",),
    "RunContextWrapper": ("agents",),
    "Context": ("mcp", "fastmcp"),
    "ServerRequestContext": ("mcp",),
    "Resolve": ("mcp",),
    "ToolRuntime": ("langgraph", "langchain"),
    "Runtime": ("langgraph",),
    "RunnableConfig": ("langchain_core",),
    "BaseCallbackManager": ("langchain_core",),
    "BaseRunManager": ("langchain_core",),
    "InjectedToolArg": ("langchain_core",),
    # Subclasses of the above, for a postponed annotation of which only the name is known.
    "ToolContext": ("agents",),
    "InjectedToolCallId": ("langchain_core",),
    "InjectedState": ("langgraph",),
    "InjectedStore": ("langgraph",),
}

PAUSES: Classes = {
    "GraphBubbleUp": ("langgraph",),
    "ApprovalRequired": ("pydantic_ai",),
    "CallDeferred": ("pydantic_ai",),
}

# Derives from LangGraph's pauses, but is how a finished graph passes control to its parent.
HAND_OFFS: Classes = {"ParentCommand": ("langgraph",)}

MCP_ERRORS: Classes = {"MCPError": ("mcp",), "McpError": ("mcp",)}
MCP_QUESTIONS: Classes = {"InputRequiredResult": ("mcp_types",)}
MCP_RESULTS: Classes = {"CallToolResult": ("mcp_types", "mcp")}

TOOL_OBJECTS: Classes = {
    "BaseTool": ("langchain_core",),
    "Tool": ("pydantic_ai", "mcp", "fastmcp"),
    "FunctionTool": ("agents",),
}


def is_one_of(cls: type, classes: Classes) -> bool:
    """Whether `cls` is, or derives from, one of `classes`."""
    return any(
        str(base.__module__).partition(".")[0] in classes.get(base.__name__, ())
        for base in _ancestry(cls)
    )


def _ancestry(cls: type) -> Iterator[type]:
    yield from cls.__mro__
    for base in vars(cls).get("__orig_bases__", ()):  # A TypedDict's bases are not in its MRO.
        if isinstance(base, type):
            yield from _ancestry(base)
