"""A report as one HTML file that fetches nothing. Its script draws rows only as they are opened."""

import base64
import dataclasses
import hashlib
import html
import json
from importlib.resources import files
from string import Template
from typing import Any

from otel_agent_obs._traces.report.timeline import Report


def page(report: Report) -> str:
    style, script = _asset("page.css"), _asset("page.js")
    # With "<" escaped, no text in a span can close the element that holds the data.
    data = json.dumps(report, default=_fields, separators=(",", ":"), ensure_ascii=False)
    return Template(_asset("page.html")).substitute(
        policy=f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "img-src data:; base-uri 'none'",
        title=html.escape(report.title),
        subtitle=html.escape(report.subtitle),
        style=style,
        script=script,
        data=data.replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _fields(record: Any) -> dict[str, Any]:
    """A record's fields, without those left at their defaults."""
    return {
        field.name: value
        for field in dataclasses.fields(record)
        if (value := getattr(record, field.name)) != field.default
    }
