"""Runs one call between two given states, under `reflects` or another expectation."""

import inspect

import otel_agent_obs as obs
from tests.support import internals


def conclude(before, after, arguments, taken=(), display=None, expect=None):
    """The verdict, or else the finding. `taken` names the arguments that `read` takes."""
    states = [before]

    def read(**_):
        return states[-1]

    read.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in taken]
    )

    @obs.tool(display=display)
    @obs.check("state", read=read, expect=expect or obs.reflects())
    def write(**_):
        states.append(after)

    with internals.conclusions() as seen:
        write(**arguments)
    [concluded] = [*seen, *seen.findings]
    return concluded


def outcome(*args, **kwargs):
    concluded = conclude(*args, **kwargs)
    if not isinstance(concluded, obs.Verdict):
        return concluded.kind
    return "already_met" if concluded.already_met else concluded.status
