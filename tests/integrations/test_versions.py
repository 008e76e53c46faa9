"""Each integration says which version of its framework it needs."""

import importlib.metadata
import importlib.util
import runpy
import sys
from pathlib import Path

import pytest

from otel_agent_obs.integrations._versions import OLDEST

MODULES = {
    "langchain": "langchain",
    "mcp": "mcp",
    "openai-agents": "openai_agents",
    "pydantic-ai-slim": "pydantic_ai",
}


def load(package):
    spec = importlib.util.find_spec(f"otel_agent_obs.integrations.{MODULES[package]}")
    runpy.run_path(spec.origin)


@pytest.mark.parametrize("package", OLDEST)
def test_an_older_framework_is_refused_with_the_fix(package, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "0.9.0rc1")
    with pytest.raises(ImportError) as refusal:
        load(package)
    assert f'0.9.0rc1 is installed: pip install "{package}>={OLDEST[package]}"' in str(
        refusal.value
    )


def test_a_missing_framework_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "agents", None)
    with pytest.raises(ImportError, match='pip install "openai-agents>='):
        load("openai-agents")


def test_the_manual_gives_the_same_versions():
    page = (Path(__file__).parents[2] / "docs/tools.md").read_text(encoding="utf-8")
    assert [name for name in OLDEST if f"`{name}` {OLDEST[name]}" not in page] == []
