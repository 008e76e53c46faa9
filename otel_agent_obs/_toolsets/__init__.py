"""Checks for tools that the user cannot edit, found by the name of the tool."""
