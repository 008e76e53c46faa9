"""The second line of defence for passwords: masking by value.

The first is structural. A password field's value is never read from the snapshot, and a name that
may quote one is rebuilt without it. This catches a page that repeats the value somewhere else.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from urllib.parse import quote, quote_plus, unquote_plus

from otel_agent_obs._payload.policy import is_credential
from otel_agent_obs.browser._probe import FrameReport

MASK = "***"


class PasswordMask:
    def __init__(self, reports: Sequence[FrameReport], field_names: Collection[str]) -> None:
        self._field_names = field_names
        self._every = _pattern(value for report in reports for value in report.passwords)
        self._distinctive = _pattern(
            value
            for report in reports
            for value in report.passwords
            if _is_distinctive(value) or not report.passwords_located
        )

    def text(self, text: str) -> str:
        return self._distinctive.sub(MASK, text)

    def unvetted(self, name: str) -> str:
        """For a name that could not be tied to its element, and so may quote any password."""
        return self._every.sub(MASK, name)

    def address(self, url: str) -> str:
        """Also masks `user:password@`, and what a form sent by GET left in the query."""
        url = re.sub(r"^([^/]*//)[^/?#]*@", rf"\1{MASK}@", url)
        return self.text(re.sub(r"(?<=[?&])([^=&#]*)=[^&#]*", self._parameter, url))

    def _parameter(self, match: re.Match[str]) -> str:
        name = unquote_plus(match[1])
        return (
            f"{match[1]}={MASK}" if name in self._field_names or is_credential(name) else match[0]
        )


def _is_distinctive(value: str) -> bool:
    """Masking "a" or "password" wherever the page says it would give the value away."""
    return len(value) >= (12 if value.isalpha() else 6)


def _pattern(values: Iterable[str]) -> re.Pattern[str]:
    forms = {
        form
        for value in values
        if value.strip()
        for form in (
            value,
            " ".join(value.split()),
            quote(value, safe="", errors="replace"),
            quote_plus(value, errors="replace"),
        )
    }
    return re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)")
