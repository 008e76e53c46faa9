"""Puts an `obs.ToolChecks` into a framework, by the framework's own hook.

Import the module for yours: `mcp`, `langchain`, `pydantic_ai` or `openai_agents`.
"""
