"""Holds what an agent says that it has done against the calls that it made."""
