"""Gets between LangGraph's `ToolNode` and whichever tool it runs in the end.

Middleware that is listed after ours may change a call's arguments, or its tool. So we hand on a
request whose tool, whatever is put there, is a copy that calls us back when it is run.
"""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

# Gets the tool and the name of the method that was called, and then that method's arguments.
Enter = Callable[..., Any]

_ENTRIES = ("invoke", "ainvoke", "run", "arun")


def intercepted(request: ToolCallRequest, enter: Enter) -> ToolCallRequest:
    """A copy of the request, in which `enter` runs in place of its tool, or of any successor."""
    parts = {field.name: getattr(request, field.name) for field in fields(ToolCallRequest)}
    return _InterceptedRequest(**parts, enter=enter)


@dataclass
class _InterceptedRequest(ToolCallRequest):
    """`override` and `dataclasses.replace` keep a request's class, and so come through here."""

    enter: Enter

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("tool", "enter") and "enter" in vars(self) and self.tool is not None:
            vars(self)["tool"] = _stand_in(_behind(self.tool, self.enter), self.enter)


@dataclass
class _Entry:
    """A method of a stand-in."""

    enter: Enter
    method: str
    tool: BaseTool
    stand_in: BaseTool

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not args:
            args = (kwargs.pop("input" if "input" in kwargs else "tool_input"),)
        return self.enter(self.tool, self.method, *args, **kwargs)


def _stand_in(tool: BaseTool, enter: Enter) -> BaseTool:
    stand_in = copy.copy(tool)
    vars(stand_in).update({name: _Entry(enter, name, tool, stand_in) for name in _ENTRIES})
    return stand_in


def _behind(tool: BaseTool, enter: Enter) -> BaseTool:
    """The tool that a stand-in stands for, with any change that a middleware made to a copy."""
    ours = [e for e in vars(tool).values() if isinstance(e, _Entry) and e.enter is enter]
    if not ours:
        return tool
    original = ours[0].tool
    if ours[0].stand_in is tool:
        return original
    changed = copy.copy(tool)
    for entry in ours:
        del vars(changed)[entry.method]
        if entry.method in vars(original):
            vars(changed)[entry.method] = vars(original)[entry.method]
    return changed


def is_tool_call(input: object) -> bool:
    """Whether a tool was given a whole call, as the node gives it, and not just the arguments."""
    return isinstance(input, dict) and input.get("type") == "tool_call" and "args" in input


def runs_its_body(tool: BaseTool) -> bool:
    """False for a tool with its own way in, which might skip `_run`."""
    return all(
        name not in vars(tool)
        and getattr(type(tool), name).__module__.startswith("langchain_core.")
        for name in _ENTRIES
    )


def around_body(tool: BaseTool, run: Callable[..., Any], arun: Callable[..., Any]) -> BaseTool:
    """A copy that calls `run(body, args, kwargs)`, or `arun`, in place of the tool's body."""

    # `wraps` shows LangChain which parameters the body wants injected.
    @functools.wraps(tool._run)
    def _run(*args: Any, **kwargs: Any) -> Any:
        return run(tool._run, args, kwargs)

    @functools.wraps(tool._arun)
    async def _arun(*args: Any, **kwargs: Any) -> Any:
        return await arun(tool._arun, args, kwargs)

    wrapped = tool.model_copy(update={"_run": _run, "_arun": _arun})
    # Or an async agent would hand a sync tool to a thread, checks and all.
    vars(wrapped)["ainvoke"] = functools.partial(BaseTool.ainvoke, wrapped)
    return wrapped


@contextlib.contextmanager
def watching(config: RunnableConfig, on_start: Callable[[str, str | None], None]) -> Iterator[None]:
    """Call `on_start(name, call id)` before any tool that runs under this very config.

    A middleware that builds a request from nothing loses the stand-in. The node still runs that
    request's tool under the config that it made for this one call.
    """
    given = config.get("callbacks")
    if isinstance(given, BaseCallbackManager):
        manager = given.copy()
    else:
        manager = BaseCallbackManager(list(given or ()), list(given or ()))
    manager.handlers = [_Watcher(on_start), *manager.handlers]  # first, before a tracer's span
    config["callbacks"] = manager
    try:
        yield
    finally:
        config["callbacks"] = given


class _Watcher(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, on_start: Callable[[str, str | None], None]) -> None:
        self._on_start = on_start

    def on_tool_start(self, serialized: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        self._on_start(serialized["name"], kwargs.get("tool_call_id"))
