"""Reads `OTEL_*` variables: empty means unset, and a value that makes no sense is warned of."""

import os
from collections.abc import Collection

from otel_agent_obs._runtime import faults


def text(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def word(variable: str) -> str:
    return text(variable).lower()


def sdk_disabled() -> bool:
    return word("OTEL_SDK_DISABLED") == "true"


def exporter_names() -> set[str]:
    return {name.strip() for name in word("OTEL_TRACES_EXPORTER").split(",")} - {""}


def whole_number(variable: str, least: int = 0) -> int | None:
    given = text(variable)
    if given.isdecimal() and int(given) >= least:
        return int(given)
    if given:
        ignore(variable, f"a whole number, {least} or more")
    return None


def choice(variable: str, choices: Collection[str]) -> str | None:
    if (given := word(variable)) in choices:
        return given
    if given:
        ignore(variable, f"one of {', '.join(choices)}")
    return None


def ignore(variable: str, wanted: str) -> None:
    faults.warn_once("%s must be %s, not %r. It is ignored.", variable, wanted, text(variable))
