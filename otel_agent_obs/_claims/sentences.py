"""Splits a reply into the sentences that the agent says in its own voice."""

import re
from collections.abc import Iterator

_FENCE = "```"
_BOUNDARY = re.compile(r"(?<=[.!?])\s+(?=[^\sa-z])|(?<=[.!?][\"'”*)])\s+(?=[A-Z])|(?<=[。！？])")
_LIST_MARK = re.compile(r"(?:[-*+•#]+|\d+[.)])\s+")


def sentences(text: str) -> Iterator[str]:
    """Code blocks and quoted lines are left out: they show what somebody else wrote."""
    in_code = False
    for line in map(str.strip, text.splitlines()):
        if line.startswith(_FENCE) and line.count(_FENCE) == 1:
            in_code = not in_code
        elif not (in_code or line.startswith(">")):
            mark = _LIST_MARK.match(line)
            yield from filter(None, _BOUNDARY.split(line[mark.end() if mark else 0 :]))
