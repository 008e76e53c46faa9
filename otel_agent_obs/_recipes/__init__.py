"""Checks that read the grammar of a call, for tools that do many things under one name."""
