"""Puts a report, its styles and its scripts into one HTML file that may fetch nothing."""

import base64
import dataclasses
import hashlib
import html
import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

from otel_agent_obs._traces.report import phases
from otel_agent_obs._traces.report.contents import report_of
from otel_agent_obs._traces.traces import Trace

_STYLES = ["base", "chips", "overview", "problems", "diff", "timeline", "panel", "conversation"]
# They run as one script, in this order. Each uses only what those before it define.
_SCRIPTS = [
    *("elements", "paging", "address", "filters", "diff", "conversation", "panel"),
    *("problems", "timeline", "finder", "run", "overview", "main"),
]


def full_page(traces: Sequence[Trace]) -> str:
    report = report_of(traces)
    style = "".join(_asset(f"{name}.css") for name in _STYLES)
    script = '"use strict";\n' + "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    data = json.dumps(report, default=_fields, separators=(",", ":"), ensure_ascii=False)
    return Template(_asset("report.html")).substitute(
        policy=f"{_policy(style)}; script-src '{_hash(script)}'",
        title=html.escape(report.title),
        subtitle=html.escape(report.subtitle),
        style=style,
        script=script,
        # With "<" escaped, no text in a span can close the element that holds the data.
        data=data.replace("<", "\\u003c"),
    )


def user_page(traces: Sequence[Trace]) -> str:
    style = _asset("base.css") + _asset("phases.css")
    return Template(_asset("phases.html")).substitute(
        policy=_policy(style), style=style, runs=phases.markup(traces)
    )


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
