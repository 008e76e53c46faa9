"""The JSON values in a file: one, one to a line, or several pretty-printed in a row."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from otel_agent_obs._traces.spans import Empty, Unreadable

_NOT_BLANK = re.compile(r"\S")
_FURTHER_LINE = re.compile(r"\n[ \t]*+\S.")
# Unlike the first line of a pretty-printed value, it is followed by another value or by nothing.
_ONE_OF_JSON_LINES = re.compile(r'(\{[^\n]*+)(?=\s*\Z|[\r\n]+\{")')
# How the SDK's console exporter begins a span. In an indented list, blanks come before the brace.
_CONSOLE_SPAN = r'\{[ \t\r]*\n    "name": .*\n    "context": \{'
_CONSOLE_OUTPUT = re.compile(f"(?<!\\n  ){_CONSOLE_SPAN}")
_START_OF_SPANS = re.compile(f'{_CONSOLE_SPAN}|\\{{\\s*"resourceSpans"')
_PUNCTUATION = re.compile(r'[{}\[\],:"]')


class _Window:
    """The part of a source that has been read and not yet parsed, from `start` on."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._pieces = _decoded(chunks)
        self.text = ""
        self.start = 0
        self.line = 1

    def advance(self, position: int) -> bool:
        """Move to the first character from `position` on that is not blank, if there is one."""
        while True:
            found = _NOT_BLANK.search(self.text, position)
            position = found.start() if found else len(self.text)
            self.line += self.text.count("\n", self.start, position)
            self.start = position
            if found or not self.extend():
                return bool(found)
            position = 0

    def skip_to(self, pattern: re.Pattern[str]) -> bool:
        """Move to the next match, if there is one."""
        while not (found := pattern.search(self.text, self.start)):
            if not self.extend():
                return False
        return self.advance(found.start())

    def extend(self) -> bool:
        """Read on, in growing steps, so that a long value is parsed only a few times."""
        pieces = [self.text[self.start :]]
        wanted = 3 * len(pieces[0])
        for piece in self._pieces:
            pieces.append(piece)
            if (wanted := wanted - len(piece)) < 0:
                break
        if len(pieces) > 1:
            self.text, self.start = "".join(pieces), 0
        return len(pieces) > 1


def _decoded(chunks: Iterable[bytes]) -> Iterator[str]:
    # An incremental decoder leaves out a last character that a crash cut in two.
    decoder = None
    for chunk in chunks:
        decoder = decoder or codecs.getincrementaldecoder(json.detect_encoding(chunk))()
        try:
            yield decoder.decode(chunk)
        except UnicodeError:
            raise Unreadable(
                "it is not UTF-8 text. Unpack it if it is compressed (or end its name in .gz); "
                "export JSON if it is protobuf"
            ) from None


def documents(
    chunks: Iterable[bytes], warn: Callable[[str], None], strict: bool
) -> Iterator[tuple[int, Any]]:
    """Each value, with the number of its first line. If `strict`, only the last may be cut off."""
    decoder, window = json.JSONDecoder(), _Window(chunks)
    # On a console, whatever else the program printed lies between the spans.
    is_console = window.advance(0) and _CONSOLE_OUTPUT.search(window.text)
    end, is_first = window.start, True
    while window.advance(end) and (not is_console or window.skip_to(_START_OF_SPANS)):
        try:
            document, end = decoder.raw_decode(window.text, window.start)
        except json.JSONDecodeError as error:
            # Until a further line is in view, the fault may be only where the window ends.
            if not _FURTHER_LINE.search(window.text, error.pos) and window.extend():
                end = 0
                continue
            end = _end_of_cut_line(window, error, is_first, strict)
            lost = window.text.count('"spanId"', window.start, end)
            held = f", with about {lost:,} spans" if lost > 1 else ""
            warn(f"line {window.line} is cut off and was left out{held}")
        except RecursionError:
            raise Unreadable(
                f"line {window.line}: the JSON is nested too deeply to be a trace"
            ) from None
        except ValueError:
            raise Unreadable(
                f"line {window.line}: a number is too long to belong to a trace"
            ) from None
        else:
            yield window.line, document
        is_first = False
    if is_first:
        raise Empty("it is empty. Check that the program flushed its spans before it exited")


def _end_of_cut_line(
    window: _Window, error: json.JSONDecodeError, is_first: bool, strict: bool
) -> int:
    cut = _cut_off_line(window.text, window.start) or ""
    end = window.start + len(cut)
    is_last = not _NOT_BLANK.search(window.text, end)
    if not cut:
        raise Unreadable(_describe(error, window)) from None
    if is_first and is_last:
        raise Empty(_describe(error, window)) from None
    if strict and not is_last:
        raise Unreadable(
            f"line {window.line} is cut off, and may have held a failure. "
            "Record the run again in a new file, or remove what is cut off"
        ) from None
    return end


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


def _describe(error: json.JSONDecodeError, window: _Window) -> str:
    line = window.line
    if window.text[window.start] not in "{[":
        return f"line {line} is not JSON. Give OTLP JSON, Jaeger's JSON or the Python SDK's spans"
    faulty = line + window.text.count("\n", window.start, error.pos)
    fault = f"{error.msg.removesuffix(' at')} at line {faulty}, column {error.colno}"
    return f"the JSON that starts on line {line} is damaged or cut off ({fault}). Mend or remove it"
