"""What a tool's answer looks like, once the data of the call is taken out of it."""

import re
from collections.abc import Hashable

from otel_agent_obs._drafting.json_values import leaves
from otel_agent_obs._drafting.sandboxes import Response
from otel_agent_obs._runtime.signatures import Arguments

_MAX_WORDS = 12
_MAX_CHARACTERS = 500
_MAX_PATTERN = 60  # characters, so that it fits on a line of the module
# An argument, a number, a path or an address; a quotation; and whatever a pattern would not match.
_DATA = re.compile(r"""\S*[\0\d/\\@]\S*|(?<!\w)(?:'[^']*'|"[^"]*")|[^\w ,:]""")


def text_of(response: Response) -> str:
    """An error's text, or else the longest text in the result."""
    if response.error:
        return str(response.error)
    texts = (value for _, value in leaves(response.state) if isinstance(value, str))
    return max(texts, key=len, default="")


def wording_of(response: Response, arguments: Arguments) -> str:
    """A regular expression such as "Order.*not found". It is empty if too few words are left."""
    text = text_of(response).strip()
    values = {str(value) for _, value in leaves(arguments)} - {""}
    for value in sorted(values, key=len, reverse=True):
        if value in text:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "\0", text)
    kept: list[str] = []
    for part in _DATA.split(text.partition("\n")[0][:_MAX_CHARACTERS]):
        if (part := part.strip(" ,:")) and len(" ".join(kept).split()) < _MAX_WORDS:
            kept.append(part)
    pattern = ".*".join(kept)
    # An error's opening is often the same for every error, so that is the end to shorten.
    while len(pattern) > _MAX_PATTERN and (cut := re.search(r"[:,] |\.\*", pattern)):
        if len(pattern[cut.end() :].split()) < 3:
            break
        pattern = pattern[cut.end() :]
    return pattern if len(re.findall(r"\w+", pattern)) > 1 else ""


def form_of(response: Response, arguments: Arguments) -> Hashable:
    """Equal for two answers that say the same of different things."""
    state = response.state
    fields = state.items() if isinstance(state, dict) else [(None, state)]
    flags = frozenset((key, value if isinstance(value, bool) else None) for key, value in fields)
    return flags, wording_of(response, arguments)
