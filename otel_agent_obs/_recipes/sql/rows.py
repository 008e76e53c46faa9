"""`RowWatch`: reads the rows that a statement names, before and after, and compares them."""

import functools
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from otel_agent_obs._assessment.mismatches import Mismatch
from otel_agent_obs._checks.expectation import Answer, NotCheckable
from otel_agent_obs._payload.secrets import MASK
from otel_agent_obs._recipes.sql.effects import Effects
from otel_agent_obs._recipes.sql.prediction import (
    ANY,
    MAX_COMPARED,
    MAX_COUNTED,
    NoSuchName,
    predicted,
)
from otel_agent_obs._recipes.sql.sessions import Row, Session
from otel_agent_obs._recipes.sql.statements import RowWrite
from otel_agent_obs._scopes.settings import settings

Positions = tuple[int, ...]  # of some of the table's columns
Rows = Counter[Row]  # A table with no key may hold the same row many times.

_MAX_SHOWN = 20  # rows


class RowWatch:
    """Making one predicts the statement's effect, and reads the baseline."""

    def __init__(
        self, session: Session, effects: Effects, write: RowWrite, max_rows: int | None
    ) -> None:
        if (table := session.table(write.table)) is None:
            raise NoSuchName
        if not table.is_ordinary:
            raise NotCheckable
        self._predict = functools.partial(
            predicted, effects=effects, table=table, write=write, max_rows=max_rows
        )
        self._prediction = prediction = self._predict(session)
        self._table, self._columns = table, list(table.columns.values())
        self._key = self._where(column.is_key for column in self._columns)
        self._assigned = self._where(name in prediction.assigned for name in table.columns)
        named = [*prediction.removed, *prediction.added]
        self._read = tuple(sorted({at for row in named for at in _known(row)}))
        # The named rows, by the columns that find them again and by their values in those.
        self._identities: dict[Positions, dict[Row, Row]] = {}
        for row in named:
            mask = self._mask(row)
            self._identities.setdefault(mask, {})[_part(row, mask)] = row
        self._before = self._watched(session)
        self._inserts = write.operation == "INSERT"
        only_removes = bool(prediction.removed) and not prediction.added
        self._deletes_keyless = only_removes and not (self._key or prediction.is_too_many)
        self._total = self._count(session)
        has_keys = list(self._identities) == [self._key]
        self._added_later = (
            session.added_later(table) if self._inserts and not has_keys else "false"
        )
        self.baseline = self._state(session, self._before)

    def look(self, session: Session) -> tuple[Any, Answer | None]:
        """The state, and the answer. That is None if a right call could have left this state."""
        after = self._watched(session)
        answer, rows = self._answer(session, after), self._prediction.rows
        if answer and not (answer.met or answer.failure) and after == self._before:
            # The rows may have stopped matching between the baseline and the statement.
            answer = answer if answer.moved or self._still_holds(session) else None
        if answer and not answer.met and self._prediction.is_doubtful:
            answer = None
        if answer and (answer.met or answer.failure or after != self._before):
            answer = answer._replace(rows=None if rows > MAX_COUNTED else rows)
        return self._state(session, after), answer

    def shares_proof_with(self, other: "RowWatch") -> bool:
        """Whether the other statement writes to the same columns of one of the same rows."""
        is_apart = (
            self._assigned and other._assigned and not set(self._assigned) & set(other._assigned)
        )
        if is_apart:
            return False
        for ours, theirs in itertools.product(self._identities, other._identities):
            shared = [at for at in ours if at in theirs]
            if ours == theirs or self._key not in (ours, theirs):
                parts = {_part(row, shared) for row in self._identities[ours].values()}
                if any(_part(row, shared) in parts for row in other._identities[theirs].values()):
                    return True
        return False

    def _answer(self, session: Session, after: Rows) -> Answer | None:
        prediction, before = self._prediction, self._before
        if not prediction.rows:
            return None if prediction.drifts else Answer(False, failure="no_rows_matched")
        is_keyed = self._key and prediction.added
        compared = self._key + self._assigned if is_keyed else self._read
        missing, extra = self._differences(after, compared)
        is_met = not (missing or extra)
        if prediction.is_too_many and (is_met or after != before):
            return Answer(is_met and after != before, failure="too_many_rows")
        if is_met and not any(self._differences(before, compared)):
            # The values were there already, so a right call and a dropped one look the same.
            if after == before:
                return None
            return Answer(False, uncompared=self._names(self._assigned))
        if is_met and self._deletes_keyless:
            # With no key, a row that was only updated looks gone. The table's size tells.
            is_smaller = self._count(session) <= self._total - prediction.rows
            return Answer(True) if is_smaller else Answer(False, uncompared=("rows",))
        if is_met:
            # Another writer may have changed the other columns, so that is no alarm.
            others = () if self._table.has_trigger else self._differing(after)
            return Answer(False, uncompared=others) if others else Answer(True)
        # A trigger may alter a new row past recognition. The table's size still shows it.
        has_moved = after != before or (self._inserts and self._count(session) != self._total)
        if has_moved and not prediction.is_exact:
            fields = self._differing(after) or self._names(self._assigned)
            return Answer(False, uncompared=fields, moved=True)
        return self._explained(session, missing, extra, after)

    def _still_holds(self, session: Session) -> bool:
        then, now = self._prediction, self._predict(session)
        return now.is_too_many or (then.removed <= now.removed and then.added <= now.added)

    # --- Reading ---

    def _where(self, flags: Iterable[bool]) -> Positions:
        return tuple(at for at, flag in enumerate(flags) if flag)

    def _mask(self, row: Row) -> Positions:
        """The columns by which a row is found again: its key, or else all that are known."""
        return self._key if self._key and ANY not in _part(row, self._key) else _known(row)

    def _watched(self, session: Session) -> Rows:
        if not self._identities:
            return Counter()
        identities = self._identities.items()
        bound: list[object] = []
        conditions = [self._holds(session, mask, parts, bound) for mask, parts in identities]
        found = self._select(session, " OR ".join(conditions), bound, 10 * MAX_COMPARED)
        if len(found) == 10 * MAX_COMPARED:
            raise NotCheckable
        return Counter(
            {
                row: count
                for row, count in found.items()
                if any(_part(row, mask) in parts for mask, parts in identities)
            }
        )

    def _holds(
        self, session: Session, mask: Positions, parts: Collection[Row], bound: list[object]
    ) -> str:
        """One condition for all the rows, so one scan is enough. It may also find other rows."""
        conditions = []
        for at, values in zip(mask, map(set, zip(*parts, strict=True)), strict=True):
            column = self._columns[at]
            options = [f"{column.sql} IS NULL"] if None in values else []
            if present := values - {None}:
                options.append(session.is_among(column, present, bound))
            conditions.append(f"({' OR '.join(options)})")
        return " AND ".join(conditions) or "true"

    def _select(self, session: Session, condition: str, bound: list[object], limit: int) -> Rows:
        values = ", ".join(session.exact(self._columns[at].sql) for at in self._read)
        found: Rows = Counter()
        for count, *part in session.rows(
            f"SELECT count(*), {values} FROM {self._table.sql} WHERE {condition}"
            f" GROUP BY {values} LIMIT {limit}",
            bound,
        ):
            by_position = dict(zip(self._read, part, strict=True))
            found[tuple(by_position.get(at, ANY) for at in range(len(self._columns)))] += count
        return found

    def _count(self, session: Session) -> int:
        """The table's size. Counting takes a scan, so this is 0 where no answer depends on it."""
        may_be_altered = self._inserts and not self._prediction.is_exact
        if not (may_be_altered or self._deletes_keyless):
            return 0
        return int(session.rows(f"SELECT count(*) FROM {self._table.sql}")[0][0])

    # --- Comparing ---

    def _differences(self, found: Rows, compared: Positions) -> tuple[Rows, Rows]:
        """The rows that should be there and are not, and those that are there and should not be."""

        def narrowed(rows: Rows) -> Rows:
            narrow: Rows = Counter()
            for row, count in rows.items():
                narrow[tuple(v if at in compared else ANY for at, v in enumerate(row))] += count
            return narrow

        kept = narrowed(self._before) - narrowed(self._prediction.removed)
        wanted, extra = narrowed(self._prediction.added), narrowed(found) - kept
        masks = sorted({_known(row) for row in wanted}, key=len, reverse=True)
        fits = {row: [p for m in masks if (p := _blanked(row, m)) in wanted] for row in extra}
        for row in sorted(fits, key=lambda row: len(fits[row])):  # The least choice goes first.
            for pattern in fits[row]:
                paired = min(extra[row], wanted[pattern])
                extra[row] -= paired
                wanted[pattern] -= paired
        return wanted + (kept - narrowed(found)), +extra

    def _differing(self, after: Rows) -> tuple[str, ...]:
        pairs = _nearest(*self._differences(after, self._read))
        return self._names(sorted({at for pair in pairs for at in _unequal(*pair)}))

    def _explained(self, session: Session, missing: Rows, extra: Rows, after: Rows) -> Answer:
        candidates, is_same_row, has_moved = extra, True, False
        if self._key:
            keys = {_part(row, self._key) for row in missing}
            with_that_key = Counter(row for row in extra if _part(row, self._key) in keys)
            candidates = with_that_key if self._inserts else with_that_key or extra
        if missing and not candidates:
            candidates, is_same_row = self._lookalikes(session, missing) - after, False
            has_moved = self._inserts and bool(candidates)
        mismatches: dict[int, Mismatch] = {}
        for wanted, read in _nearest(missing, candidates):
            for at in _unequal(wanted, read):
                column = self._columns[at]
                values = [session.plain(row[at], column) for row in (wanted, read)]
                shown = values if is_same_row and self._may_show(at) else [MASK, MASK]
                mismatches.setdefault(at, Mismatch(column.shown, *shown))
        expected = (
            self._before - self._prediction.removed
        ).total() + self._prediction.added.total()
        counts = Mismatch("rows", expected, expected - missing.total() + extra.total())
        return Answer(False, mismatches=tuple(mismatches.values()) or (counts,), moved=has_moved)

    def _lookalikes(self, session: Session, missing: Rows) -> Rows:
        """Rows that may be the missing ones, with wrong values. They may also be anyone's."""
        bound: list[object] = []
        if self._inserts:
            condition = self._added_later
        else:
            mask = tuple(at for at in _known(next(iter(missing))) if at not in self._assigned)
            parts = [part for row in missing if ANY not in (part := _part(row, mask))]
            condition = self._holds(session, mask, parts, bound) if mask else "false"
        return self._select(session, condition, bound, _MAX_SHOWN)

    # --- Showing ---

    def _names(self, positions: Iterable[int]) -> tuple[str, ...]:
        return tuple(self._columns[at].shown for at in positions)

    def _may_show(self, at: int) -> bool:
        """A value that is copied from elsewhere would escape the masks of its own column."""
        name = self._columns[at].name
        others = {*self._table.columns, self._table.name} - {name}
        sources = self._prediction.assigned.get(name, [])
        return not any(
            source.has_query or not others.isdisjoint(source.names) or "." in source.words
            for source in sources
        )

    def _state(self, session: Session, rows: Rows) -> dict[str, Any]:
        """The key and the assigned columns of a few rows, and a digest of all that was read."""
        shown = [at for at in self._read if at in self._key + self._assigned and self._may_show(at)]
        ordered = sorted(rows.items(), key=repr)
        return {
            "count": rows.total(),
            "rows": [
                {self._columns[at].shown: session.plain(row[at], self._columns[at]) for at in shown}
                for row, _ in ordered[:_MAX_SHOWN]
            ],
            "digest": settings.digest_key.digest(ascii(ordered).encode()),
        }


def _known(row: Row) -> Positions:
    return tuple(at for at, value in enumerate(row) if value is not ANY)


def _part(row: Row, positions: Sequence[int]) -> Row:
    return tuple(row[at] for at in positions)


def _blanked(row: Row, mask: Positions) -> Row:
    return tuple(value if at in mask else ANY for at, value in enumerate(row))


def _unequal(wanted: Row, read: Row) -> list[int]:
    return [at for at in _known(wanted) if wanted[at] != read[at]]


def _nearest(missing: Rows, candidates: Rows) -> list[tuple[Row, Row]]:
    """The first few missing rows, each with the candidate that is most like it."""
    return [
        (row, min(candidates, key=lambda other: len(_unequal(row, other))))
        for row in list(missing if candidates else ())[:_MAX_SHOWN]
    ]
