"""Which fields are masked, hidden or previewed: a display policy, and the names of credentials."""

import functools
import re
from collections.abc import Mapping
from typing import Literal, get_args

Rule = Literal["show", "preview", "mask", "hide"]
Display = Mapping[str, Rule]

# The paths still in play at some depth: the segments that each has left, and its rule.
Paths = tuple[tuple[tuple[str, ...], Rule], ...]

RULES: tuple[Rule, ...] = get_args(Rule)  # from the most open to the strictest
CONCEALING = frozenset({"mask", "hide"})


class Policy:
    """A validated `display=`. A path beats a bare name, and a name beats `*`."""

    def __init__(self, display: Display | None = None) -> None:
        rules = _parsed({} if display is None else display)
        self.display = {".".join(path): rule for path, rule in rules.items()}
        self._names = {path[0]: rule for path, rule in rules.items() if len(path) == 1}
        self.paths: Paths = tuple(
            sorted(
                (entry for entry in rules.items() if len(entry[0]) > 1),
                key=lambda entry: (entry[0].count("*"), -RULES.index(entry[1])),
            )
        )
        self.conceals = not CONCEALING.isdisjoint(rules.values())
        self.previews = "preview" in rules.values()
        self._needles = [_needle(path) for path, rule in rules.items() if rule in CONCEALING]

    def step(self, paths: Paths, key: str) -> tuple[Rule, Paths]:
        """The rule for the field `key`, and the paths that go on below it."""
        if "." in key:  # A flattened key, as span attributes have, is a path of its own.
            rules = []
            for segment in key.split("."):
                rule, paths = self.step(paths, segment)
                rules.append(rule)
            return max(rules, key=RULES.index), paths
        by_name = self._names.get(key) or self._names.get("*", "show")
        if not paths:
            return by_name, paths
        matching = [(path[1:], rule) for path, rule in paths if path[0] in (key, "*")]
        by_path = next((rule for rest, rule in matching if not rest), by_name)
        return by_path, tuple(entry for entry in matching if entry[0])

    def may_conceal(self, data: bytes) -> bool:
        """False only if this JSON surely has no field to mask or hide. Far cheaper than parsing."""
        return self.conceals and (b"\\u" in data or any(name in data for name in self._needles))


def _parsed(display: Display) -> dict[tuple[str, ...], Rule]:
    if not isinstance(display, Mapping):
        raise TypeError(
            f"display must be a dict such as {{'card': 'mask'}}, not {type(display).__name__}"
        )
    for field, rule in display.items():
        if not isinstance(field, str) or not all(
            segment == "*" or (segment and "*" not in segment) for segment in field.split(".")
        ):
            raise ValueError(
                f"display has the field {field!r}; use a name such as 'card', "
                "or a path such as 'rows.*.body', where * stands for one whole segment"
            )
        if rule not in RULES:
            raise ValueError(f"display[{field!r}] is {rule!r}; use one of {', '.join(RULES)}")
    return {tuple(field.split(".")): rule for field, rule in display.items()}


def _needle(path: tuple[str, ...]) -> bytes:
    """Bytes that any JSON with this path contains, however it is escaped."""
    words = re.findall(r"[^\W\d]+", ".".join(path))
    return str(max(words, key=len, default="")).encode()


NO_POLICY = Policy()

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_CREDENTIAL = re.compile(
    r"(?<![a-z])(password|passwd|secret|token|authorization|cookie|credentials?"
    r"|(api|access|secret|private)[\W_]?key)[\W\d_]*$"
)
_BACKSLASH = ord("\\")
_CREDENTIAL_HINTS = b"passw secret token authorization cookie credential key".split()


@functools.lru_cache(maxsize=4096)
def is_credential(name: object) -> bool:
    """Whether a name ends, by whole words, in one such as `password` or `api key`."""
    if not isinstance(name, str):
        return False
    end = name[-64:]
    return any(_CREDENTIAL.search(form.lower()) for form in (end, _WORD_BOUNDARY.sub("_", end)))


def may_hold_credential(data: bytes) -> bool:
    """False only if this JSON surely has no field with a credential's name."""
    lowered = data.lower()
    # `find`, because `in` first tries to take the bytes for a number, and that costs as much.
    if max(map(lowered.find, _CREDENTIAL_HINTS)) >= 0:
        return True
    return _BACKSLASH in data and b"\\u" in lowered
