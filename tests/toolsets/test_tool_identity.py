"""A gate knows the name and `read_only` of the tool that it is on, but not of one that calls it."""

import pytest

import otel_agent_obs as obs


@pytest.fixture
def store(tmp_path):
    return obs.Store(tmp_path / "gate.db")


def test_a_refusal_names_the_tool_as_the_model_knows_it(store):
    @obs.tool("refund")
    @obs.Gate(guards=[lambda r: r.arguments["answer"](r.tool)], store=store, otherwise=str)
    def invoke(answer):
        pass

    assert invoke(obs.Deny) == "refund was not run. invoke"
    assert invoke(obs.Ask).startswith("refund has not run")
    assert store.pending()[0].tool.endswith(".invoke")


def test_a_gated_step_of_a_tool_keeps_its_own_name_and_is_not_read_only(store):
    @obs.Gate(guards=[obs.no_blind_retry], store=store)
    def charge():
        raise TimeoutError

    @obs.tool(read_only=True)
    def get_report():
        charge()

    with pytest.raises(TimeoutError):
        get_report()
    with pytest.raises(obs.Denied, match=r"^charge was not run"):
        get_report()


def test_a_read_only_tool_may_repeat_and_is_not_unchecked(store, summary):
    @obs.tool(read_only=True)
    @obs.Gate(guards=[obs.no_blind_retry], store=store)
    def search():
        raise TimeoutError

    with obs.agent("support"):
        for _ in range(2):
            with pytest.raises(TimeoutError):
                search()
    assert "agent_obs.verdicts.unchecked" not in summary.one("support").attributes
