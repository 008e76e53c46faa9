"""The library's log. An internal error goes here, so that it never reaches the host."""

import contextlib
import logging
import sys
import traceback
from collections.abc import Hashable

from otel_agent_obs._names import LIBRARY

logger = logging.getLogger(LIBRARY)

_MAX_LOGGED = 10_000  # A key may come from a tool's name, and a server can invent any number.

_logged: set[Hashable] = set()


def is_new(key: Hashable) -> bool:
    """True the first time that a key is given, and never again."""
    if key in _logged or len(_logged) >= _MAX_LOGGED:
        return False
    _logged.add(key)
    return True


def warn_once(message: str, *args: object, key: Hashable = None) -> None:
    """Log a warning once for each `key`. By default the key is the warning's whole text."""
    if is_new((message, key) if key is not None else message % args if args else message):
        logger.warning(f"{message} This is logged once.", *args)


def report(doing: str) -> None:
    """Log the exception being handled, once for each place and type. Call it in an `except` block.

    The exception's text is left out: it may quote the content that was being handled.
    """
    kind, _, trace = sys.exc_info()
    if not is_new((doing, repr(kind))):
        return
    with contextlib.suppress(Exception):  # The stack may be full, or a log handler broken.
        logger.error(
            "Internal error while %s; the call goes on. This is logged once.\n%s%s",
            doing,
            "".join(traceback.format_tb(trace)),
            kind.__name__ if kind else "",
        )
