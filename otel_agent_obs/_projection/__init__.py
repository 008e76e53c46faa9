"""The span processor: the roll-up of verdicts, and the copy of a span that may leave."""
