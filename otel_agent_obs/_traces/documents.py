"""The JSON values in a file: one, one to a line, or several pretty-printed in a row."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from otel_agent_obs._traces.spans import Unreadable

_NOT_BLANK = re.compile(r"\S")
# Unlike the first line of a pretty-printed value, it is followed by another value or by nothing.
_ONE_OF_JSON_LINES = re.compile(r'(\{[^\n]*+)(?=\s*\Z|[\r\n]+\{")')
_PUNCTUATION = re.compile(r'[{}\[\],:"]')


def decode(data: bytes) -> str:
    # An incremental decoder leaves out a last character that a crash cut in two.
    try:
        return codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data)
    except UnicodeError:
        raise Unreadable(
            "it is not UTF-8 text. Unpack it if it is compressed; export JSON if it is protobuf"
        ) from None


def documents(text: str, warn: Callable[[str], None], strict: bool) -> Iterator[tuple[int, Any]]:
    """Each value, with the number of its first line. If `strict`, only the last may be cut off."""
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _NOT_BLANK.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cut = _cut_off_line(text, start)
            if not cut or not (end or _NOT_BLANK.search(text, start + len(cut))):
                raise Unreadable(_describe(error, line, text[start])) from None
            end = start + len(cut)
            if strict and _NOT_BLANK.search(text, end):
                raise Unreadable(
                    f"line {line} is cut off, and may have held a failure. "
                    "Record the run again in a new file, or remove what is cut off"
                ) from None
            warn(f"line {line} is cut off and was left out")
            continue
        except RecursionError:
            raise Unreadable(f"line {line}: the JSON is nested too deeply to be a trace") from None
        except ValueError:
            raise Unreadable(f"line {line}: a number is too long to belong to a trace") from None
        yield line, document
    if not end:
        raise Unreadable("it is empty. Check that the program flushed its spans before it exited")


def _cut_off_line(text: str, start: int) -> str | None:
    """The line at `start`, if it is sound as far as it goes. A damaged one is never passed over."""
    match = _ONE_OF_JSON_LINES.match(text, start)
    if not match:
        return None
    # A restarted process appends its first request straight after the cut.
    line = "{" + match[1][1:].partition('{"resourceSpans"')[0]
    try:
        json.loads(line)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or not _PUNCTUATION.search(line, error.pos):
            return line
    return None


def _describe(error: json.JSONDecodeError, line: int, first_character: str) -> str:
    if first_character not in "{[":
        return f"line {line} is not JSON. Give OTLP JSON, OTLP JSON Lines or Jaeger's JSON"
    fault = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    return f"the JSON that starts on line {line} is damaged or cut off ({fault}). Mend or remove it"
