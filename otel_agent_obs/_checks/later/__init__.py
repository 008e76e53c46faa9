"""Verdicts that come later: what `within=` saves in a store, and how `recheck` finishes it."""
