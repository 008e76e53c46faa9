"""Notices when a walk over a value keeps coming back to the same parts.

After `x = [x, x]` forty times, a value takes 3 KB in memory and would take terabytes as JSON.
"""

SMALL = 64  # items; going over such a part again costs little, so it is not tracked
_FREE_VISITS = 8  # A large part that is merely shared by a few fields is no trouble.

# How many items a walk may go over again. A span shows only the start of a value, so it can give up
# sooner than a comparison or a gate, which need all of it.
FOR_SHOWING, FOR_COMPARING = 1_000_000, 10_000_000


class Sharing:
    """One walk's count. A part's size is its number of items, at all levels."""

    def __init__(self, limit: int) -> None:
        self.steps = 0  # for the walk to count its items in
        self.is_excessive = False
        self._left = limit
        self._visits: dict[int, tuple[int, object]] = {}  # Holding a part keeps its id unique.

    def walked(self, part: object, size: int) -> None:
        if size > SMALL:
            visits, _ = self._visits.get(id(part), (0, None))
            self._visits[id(part)] = visits + 1, part
            if visits >= _FREE_VISITS:
                self._left -= size
                self.is_excessive = self._left < 0
