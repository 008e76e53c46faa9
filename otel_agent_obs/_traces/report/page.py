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

from otel_agent_obs._traces.report import phases
from otel_agent_obs._traces.report.contents import run_of
from otel_agent_obs._traces.report.records import Report, Run
from otel_agent_obs._traces.report.totals import Totals
from otel_agent_obs._traces.traces import Trace

_STYLES = ["base", "chips", "overview", "problems", "diff", "timeline", "panel", "conversation"]
# They run as one script, in this order. Each uses only what those before it define.
_SCRIPTS = [
    *("elements", "paging", "address", "filters", "diff", "conversation", "panel"),
    *("problems", "timeline", "finder", "run", "overview", "main"),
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
    style = _asset("base.css") + _asset("phases.css")
    values = {"policy": _policy(style), "style": style, "runs": phases.markup(traces)}
    return iter([_filled(_asset("phases.html"), values)])


def _values(report: Report) -> dict[str, str]:
    style = "".join(_asset(f"{name}.css") for name in _STYLES)
    script = '"use strict";\n' + "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return {
        "policy": f"{_policy(style)}; script-src '{_hash(script)}'",
        "title": html.escape(report.title),
        "subtitle": html.escape(report.subtitle),
        "style": style,
        "script": script,
        "data": _json(report),
    }


def _filled(template: str, values: dict[str, str]) -> bytes:
    return _encoded(Template(template).substitute(values))


def _encoded(text: str) -> bytes:
    """Half a surrogate pair becomes its JSON escape."""
    return text.encode(errors="backslashreplace")


def _json(record: Report | Run) -> str:
    """With "<" escaped, no text in a span can close the element that holds the data."""
    text = json.dumps(record, default=_fields, separators=(",", ":"), ensure_ascii=False)
    return text.replace("<", "\\u003c")


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _policy(style: str) -> str:
    return f"default-src 'none'; style-src '{_hash(style)}'; img-src data:; base-uri 'none'"


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _fields(record: Any) -> dict[str, Any]:
    """A record's fields, without those left at their defaults."""
    return {
        field.name: value
        for field in dataclasses.fields(record)
        if (value := getattr(record, field.name)) != field.default
    }
