"""Puts a report, its styles and its scripts into one HTML file that may fetch nothing."""

import base64
import dataclasses
import hashlib
import html
import json
import zlib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import chain
from string import Template
from typing import Any

from otel_agent_obs._traces.report import user_view
from otel_agent_obs._traces.report.records import Report, RunRecord
from otel_agent_obs._traces.report.runs import run_of
from otel_agent_obs._traces.report.totals import Totals
from otel_agent_obs._traces.traces import Trace

_STYLES = [
    *("base", "chips", "totals", "overview", "problems"),
    *("diff", "timeline", "panel", "conversation"),
]
# They run as one script, in this order. Each uses only what those before it define.
_SCRIPTS = [
    *("elements", "paging", "address", "filters", "diff", "conversation", "panel"),
    *("problems", "timeline", "finder", "run", "totals", "overview", "main"),
]


def full_page(traces: Iterable[Trace]) -> Iterator[bytes]:
    """The page in pieces. The traces are all read first, since its head sums them up."""
    totals, runs = Totals(), []
    for trace in traces:
        run = run_of(trace)
        totals.add(trace, run)
        runs.append(zlib.compress(_encoded(_json(run)), 1))
    head, _, tail = _asset("report.html").partition("$runs")
    values = _values(totals.report())
    newest_first = (
        (b"," if number else b"") + zlib.decompress(run)
        for number, run in enumerate(reversed(runs))
    )
    return chain([_filled(head, values)], newest_first, [_filled(tail, values)])


def user_page(traces: Iterable[Trace]) -> Iterator[bytes]:
    values = _code(["base", "user_view"], ["user_view"]) | {"runs": user_view.markup(traces)}
    return iter([_filled(_asset("user_view.html"), values)])


def _values(report: Report) -> dict[str, str]:
    return _code(_STYLES, _SCRIPTS) | {
        "title": html.escape(report.title),
        "subtitle": html.escape(report.subtitle),
        "data": _json(report),
    }


def _code(styles: list[str], scripts: list[str]) -> dict[str, str]:
    """A page's style and script, and the policy that lets it use those two and nothing else."""
    style = "".join(_asset(f"{name}.css") for name in styles)
    script = '"use strict";\n' + "".join(_asset(f"{name}.js") for name in scripts)
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "img-src data:; base-uri 'none'"
    )
    return {"policy": policy, "style": style, "script": script}


def _filled(template: str, values: dict[str, str]) -> bytes:
    return _encoded(Template(template).substitute(values))


def _encoded(text: str) -> bytes:
    """Half a surrogate pair becomes its JSON escape."""
    return text.encode(errors="backslashreplace")


def _json(record: Report | RunRecord) -> str:
    """With "<" escaped, no text in a span can close the element that holds the data."""
    text = json.dumps(record, default=_fields, separators=(",", ":"), ensure_ascii=False)
    return text.replace("<", "\\u003c")


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _fields(record: Any) -> dict[str, Any]:
    """A record's fields, without those left at their defaults."""
    return {
        field.name: value
        for field in dataclasses.fields(record)
        if (value := getattr(record, field.name)) != field.default
    }
