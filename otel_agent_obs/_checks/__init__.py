"""Checks: read the state back around an action, judge it, and make the verdict known."""
