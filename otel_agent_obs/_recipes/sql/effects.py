"""`Effects`: whether a piece of SQL is safe to evaluate, going by the database's own catalogue."""

from otel_agent_obs._recipes.sql.sessions import Column, Session, SideEffect
from otel_agent_obs._recipes.sql.tokens import Fragment, tokenized

_CLOCKS = ("CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP")
_OF_THE_SESSION = ("CURRENT_USER", "SESSION_USER", "CURRENT_ROLE", "CURRENT_SCHEMA", "TABLESAMPLE")


class Effects:
    """Looks up the functions and views that a text names, and those that the views name."""

    def __init__(
        self, session: Session, text: Fragment, outer: frozenset[str] = frozenset()
    ) -> None:
        self._session = session
        names = text.names
        self._functions = session.functions({call.name for call in text.calls()}, names)
        self._views: dict[str, SideEffect] = {}
        for name, sql in session.views(names - outer):
            definition = tokenized(sql, session.dialect)
            effect = Effects(session, definition, outer | {name}).of(definition)
            self._views[name] = max(effect, self._views.get(name, SideEffect.NONE))

    def of(self, fragment: Fragment, column: Column | None = None) -> SideEffect:
        """`column` is where the fragment's value goes, if it is assigned to one."""
        names, words = fragment.names, fragment.words
        calls = list(fragment.calls())
        called = {call.name for call in calls if not call.may_be_alias}
        effects = [SideEffect.NONE]
        effects += [self._functions.get(name, SideEffect.MAY_WRITE) for name in called]
        effects += [self._functions.get(name, SideEffect.NONE) for name in names - called]
        effects += [self._views.get(name, SideEffect.NONE) for name in names]
        if not words.isdisjoint(_CLOCKS) or self._session.reads_clock(fragment, column):
            effects.append(SideEffect.CLOCK)
        if not (words.isdisjoint(_OF_THE_SESSION) and all(map(self._session.is_stoppable, calls))):
            effects.append(SideEffect.UNKNOWN_VALUE)
        return max(effects)
