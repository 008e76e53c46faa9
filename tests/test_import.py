"""Decorating a function loads only what that needs."""

import subprocess
import sys

from otel_agent_obs import tool

PROGRAM = """
import sys
from otel_agent_obs import agent, check, model, tool
print(*sys.modules)
"""
SLOW = {"asyncio", "concurrent.futures", "opentelemetry.metrics", "opentelemetry.sdk", "requests"}


def test_the_decorators_load_no_threads_metrics_or_exporters():
    loaded = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split()
    assert tool.__module__ in loaded
    assert SLOW.isdisjoint(loaded)
