"""State machines: declared transitions, visit limits and checkpoints."""
