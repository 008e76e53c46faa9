"""Findings, later verdicts and claims reach each watcher as other verdicts do."""

from tests.support.streams import watching
from tests.support.whole_agent import make_whole_agent


def ended(events):
    return [event.data["span"] for event in events if event.type == "span.ended"]


def test_each_view_gets_them_as_they_were_recorded(stream, tmp_path):
    with (
        watching(stream, "user", "c-2") as user,
        watching(stream, "summary", "c-2") as summary,
        watching(stream, "transparent", "c-2") as transparent,
    ):
        make_whole_agent(tmp_path)

    assert user == []
    by_name = {span["name"]: span["attributes"] for span in ended(summary)}
    assert "agent_obs.verdict" not in {**by_name["declined account"], **by_name["changed account"]}
    assert by_name["✓ observed payout"]["agent_obs.final"] is True
    assert by_name["invoke_agent support"]["agent_obs.verdicts.declined"] == 1
    for content in "I have refunded your order.", "basic":
        assert content in str(ended(transparent))
        assert content not in str(summary)
