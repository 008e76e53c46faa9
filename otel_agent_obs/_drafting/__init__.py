"""Drafts checks from a list of tools: `listing` reads it, `pairing` guesses, `draft` writes."""
