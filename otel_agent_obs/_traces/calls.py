"""Which spans are calls of their own, and which are a part of the call above them."""

from collections import defaultdict

from otel_agent_obs._assessment.counting import ToolSpan
from otel_agent_obs._traces.conventions import Kind, is_log_line
from otel_agent_obs._traces.spans import Span


def calls_in(
    spans: list[Span], parents: list[int | None], kinds: list[Kind], checks: list[bool]
) -> tuple[list[bool], list[ToolSpan | None]]:
    """For each span, whether it is a call, and the tool call that it is.

    `checks` says which spans hold a check's verdict or finding. The tool spans directly inside a
    call with a check of its own are that call's work, such as the check's reads.
    """
    has_check = {
        parent if kinds[index] is Kind.CHECK else index
        for index, parent in enumerate(parents)
        if checks[index]
    }
    tools: list[ToolSpan | None] = [None] * len(spans)
    inside: defaultdict[int | None, dict[int, ToolSpan]] = defaultdict(dict)
    for index in reversed(range(len(spans))):
        if kinds[index] is not Kind.TOOL:
            continue
        tool, inner = ToolSpan.of(spans[index].attributes), inside.pop(index, {})
        merged = tool.merged(*inner.values()) if len(inner) == 1 else None
        if merged or index in has_check:
            for part in inner:
                tools[part] = None
        tools[index] = inside[parents[index]][index] = merged or tool

    is_call = [
        tool is not None or _is_model_call(span, kind, None if parent is None else kinds[parent])
        for span, tool, kind, parent in zip(spans, tools, kinds, parents, strict=True)
    ]
    return is_call, tools


def _is_model_call(span: Span, kind: Kind, above: Kind | None) -> bool:
    return kind is Kind.MODEL and above is not Kind.MODEL and not is_log_line(span)
