"""Makes checks for a set of tools, and proves them.

`suggest` guesses from a list of tools. `verify` replays `examples` in one of the `sandboxes`, as
`trials`. `learn` records the same trials, finds the `places` that a write moves and the `facts`
that hold there, turns those into `drafts`, and leaves the `choosing` to the recordings.
"""
