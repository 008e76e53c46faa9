"""Serves an MCP server over stdio, with checks on the tool calls that pass through."""
