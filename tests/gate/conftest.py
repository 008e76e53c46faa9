import pytest

import otel_agent_obs as obs


@pytest.fixture
def one_run():
    """The whole test is one run of an agent, so its calls may use each other's approvals."""
    with obs.agent("support"):
        yield
