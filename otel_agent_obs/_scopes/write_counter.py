"""The counter of writes by what came of them. It gives the observed share in production."""

from otel_agent_obs import _names
from otel_agent_obs._assessment.counting import WriteResult
from otel_agent_obs._scopes.meters import PerMeter

_counters = PerMeter(
    lambda meter: meter.create_counter(
        _names.WRITES_METRIC, "{write}", "Writes that ran, by tool and result."
    )
)


def count_write(tool: str, result: WriteResult) -> None:
    for counter in _counters():
        counter.add(1, {_names.TOOL_NAME: tool, _names.RESULT: result})
