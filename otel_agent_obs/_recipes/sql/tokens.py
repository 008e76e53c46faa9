"""SQL as runs of tokens that keep the model's own spelling.

The check's queries are put together from pieces of the statement, so the database itself gives each
piece its meaning. SQL that is printed from a syntax tree would not always mean the same.
"""

import functools
import re
import string
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sqlglot import Dialect, TokenType
from sqlglot.errors import TokenError

from otel_agent_obs._checks.expectation import NotCheckable

MAX_LENGTH = 100_000  # characters

_MAX_DEPTH = 50  # of brackets
_MAX_POSTGRES_NAME = 63  # bytes
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_CLOSING = {"(": ")", "[": "]"}
_PLAIN_STRINGS = (TokenType.STRING, TokenType.HEREDOC_STRING)


class Token(NamedTuple):
    """A word, a sign, a name or a value. A pair of brackets with its content is one token."""

    sql: str  # It begins with a space, if space or a comment stood before it.
    word: str = ""  # in capitals, if it is a sign or may be a keyword
    name: str = ""  # as the database knows it, if it may be a name
    text: str = ""  # without quotes
    inner: "Fragment | None" = None

    @property
    def is_string(self) -> bool:
        return self.sql[-1] in "'$" and not (self.name or self.word)


class Fragment:
    """A run of tokens. The `take` methods consume it from the front."""

    def __init__(self, tokens: Iterable[Token] = ()) -> None:
        self.tokens = list(tokens)

    def __bool__(self) -> bool:
        return bool(self.tokens)

    def __str__(self) -> str:
        return "".join(token.sql for token in self.tokens).strip()

    def runs(self) -> Iterator[list[Token]]:
        """Its own tokens, and then those inside each pair of brackets."""
        yield self.tokens
        for token in self.tokens:
            if token.inner:
                yield from token.inner.runs()

    @property
    def words(self) -> set[str]:
        return {token.word for run in self.runs() for token in run}

    @property
    def names(self) -> set[str]:
        return {token.name for run in self.runs() for token in run if token.name}

    @property
    def strings(self) -> list[str]:
        return [token.text for run in self.runs() for token in run if token.is_string]

    @property
    def has_query(self) -> bool:
        return not self.words.isdisjoint(("SELECT", "TABLE"))

    def calls(self) -> Iterator["FunctionCall"]:
        for run in self.runs():
            for at, token in enumerate(run[1:], 1):
                if token.word == "(" and token.inner is not None and run[at - 1].name:
                    follows_a_table = at > 1 and run[at - 2].word in ("AS", "(")
                    following = [each.word for each in run[at + 1 : at + 3]]
                    names_a_query = following in (["AS", "("], ["AS", "MATERIALIZED"])
                    yield FunctionCall(
                        run[at - 1].name, token.inner, follows_a_table or names_a_query
                    )

    def starts(self, *phrases: str) -> str:
        """The first of the phrases that it starts with, or the empty string."""
        return next((phrase for phrase in phrases if self._has_at(0, phrase)), "")

    def take(self, *phrases: str) -> str:
        phrase = self.starts(*phrases)
        del self.tokens[: len(phrase.split())]
        return phrase

    def expect(self, *phrases: str) -> str:
        return self.take(*phrases) or unknown_grammar()

    def expect_end(self) -> None:
        if self.tokens:
            unknown_grammar()

    def take_name(self) -> Token:
        return self.tokens.pop(0) if self.tokens and self.tokens[0].name else unknown_grammar()

    def take_brackets(self) -> "Fragment":
        inner = self.tokens.pop(0).inner if self.starts("(") else None
        return unknown_grammar() if inner is None else Fragment(inner.tokens)

    def take_until(self, *phrases: str) -> "Fragment":
        """All that comes before one of the phrases, outside any brackets."""
        firsts = {phrase.split()[0] for phrase in phrases}
        candidates = (at for at, token in enumerate(self.tokens) if token.word in firsts)
        ends = (at for at in candidates if any(self._has_at(at, phrase) for phrase in phrases))
        end = next(ends, len(self.tokens))
        taken, self.tokens = self.tokens[:end], self.tokens[end:]
        return Fragment(taken)

    def split(self, sign: str = ",") -> list["Fragment"]:
        parts = [Fragment()]
        for token in self.tokens:
            if token.word == sign:
                parts.append(Fragment())
            else:
                parts[-1].tokens.append(token)
        return parts

    def _has_at(self, at: int, phrase: str) -> bool:
        words = phrase.split()
        return [token.word for token in self.tokens[at : at + len(words)]] == words


class FunctionCall(NamedTuple):
    """A name with brackets after it."""

    name: str
    arguments: Fragment
    may_be_alias: bool  # The brackets may be its list of columns, as in `AS totals (day, sum)`.


def unknown_grammar() -> Any:
    raise NotCheckable


def tokenized(sql: str, dialect: str) -> Fragment:
    """Raises `NotCheckable` if the text is too long, or its quotes or brackets do not close."""
    # Tokenizers disagree on whether a bare carriage return ends a comment.
    if len(sql) > MAX_LENGTH or "\0" in sql or ("--" in sql and re.search(r"\r(?!\n)", sql)):
        raise NotCheckable
    top = Fragment()
    open_brackets = [(Token(""), top)]
    for token in _tokens(sql, dialect):
        if token.word in _CLOSING and len(open_brackets) <= _MAX_DEPTH:
            open_brackets.append((token, Fragment()))
            continue
        if token.word in (*_CLOSING, *_CLOSING.values()):
            opening, inner = open_brackets.pop()
            if _CLOSING.get(opening.word) != token.word:
                raise NotCheckable
            token = Token(f"{opening.sql}{inner}{token.word}", opening.word, inner=inner)
        open_brackets[-1][1].tokens.append(token)
    return top if len(open_brackets) == 1 else unknown_grammar()


def _tokens(sql: str, dialect: str) -> Iterator[Token]:
    try:
        found = _tokenizer(dialect)(dialect).tokenize(sql)
    except (TokenError, ValueError):
        raise NotCheckable from None
    end, previous = 0, Token("")
    for each in found:
        space, raw = " " * (each.start > end), sql[max(each.start, end) : each.end + 1]
        end, kind = each.end + 1, each.token_type
        if kind is TokenType.IDENTIFIER:
            name = folded(each.text) if dialect == "sqlite" else _cut(each.text)
            # With U& before it, a name's backslashes are escapes that would disguise a function.
            token = unknown_grammar() if "\\" in raw else Token(space + raw, "", name, each.text)
        elif kind is TokenType.VAR:
            name = folded(raw) if dialect == "sqlite" else _cut(folded(raw))
            is_from = name == "from" and previous.word == "DISTINCT"  # as in IS DISTINCT FROM
            word = "" if previous.word == "." or is_from or not raw.isascii() else raw.upper()
            token = Token(space + raw, word, name, raw)
        elif kind in _PLAIN_STRINGS and ";" in raw and dialect == "postgres":
            token = Token(f" {postgres_literal(each.text)}", text=each.text)
        else:
            is_sign = len(raw) == 1 and kind is not TokenType.NUMBER
            token = Token(space + raw, raw if is_sign else "", text=each.text)
        yield (previous := token)


@functools.cache
def _tokenizer(dialect: str) -> Any:
    """It knows the dialect's quotes and comments, and gives each word and each sign by itself."""
    base = Dialect.get_or_raise(dialect).tokenizer_class
    return type("Tokenizer", (base,), {"KEYWORDS": {}})


def folded(name: str) -> str:
    """Both databases ignore the case of ASCII letters alone."""
    return name.translate(_LOWER)


def _cut(name: str) -> str:
    return name.encode(errors="replace")[:_MAX_POSTGRES_NAME].decode(errors="ignore")


def quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def postgres_literal(text: str) -> str:
    """It has no semicolon, since a query with one is never sent to PostgreSQL."""
    return "E'{}'".format(text.replace("\\", "\\\\").replace("'", "''").replace(";", r"\073"))
