"""Calls to language models: their replies, streams, prices and metrics."""
