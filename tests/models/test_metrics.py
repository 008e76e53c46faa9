"""The token and duration histograms, and the count of verdicts."""

import pytest

import otel_agent_obs as obs
from tests.support import model_servers
from tests.support.model_clients import ANTHROPIC, Way
from tests.support.model_servers import Turn
from tests.support.recording import Recording

TOKENS, DURATION = "gen_ai.client.token.usage", "gen_ai.client.operation.duration"


def points(metric):
    return metric.data.data_points


@pytest.mark.parametrize("how", ["whole", "stream", "manager"])
@pytest.mark.parametrize("sampler", ["always_on", "always_off", None])
def test_a_call_is_measured_whether_or_not_it_is_traced(
    how, sampler, server, measured, monkeypatch
):
    if sampler:
        monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
        recording = Recording()
    with obs.agent("support", conversation_id="c-1"):
        Way(ANTHROPIC, how).run(server)

    if sampler:
        assert bool(recording.spans) == (sampler == "always_on")
    metrics = measured()
    dimensions = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": ANTHROPIC.model,
        "gen_ai.response.model": ANTHROPIC.model,
    }
    assert [(point.attributes, point.sum) for point in points(metrics[TOKENS])] == [
        ({**dimensions, "gen_ai.token.type": "input"}, 125),
        ({**dimensions, "gen_ai.token.type": "output"}, 30),
    ]
    [duration] = points(metrics[DURATION])
    assert (duration.attributes, duration.count) == (dimensions, 1)
    assert 0 < duration.sum < 60


def test_a_failure_is_measured_by_its_type_alone(measured):
    with pytest.raises(TimeoutError), obs.model("gpt-4o"):
        raise TimeoutError("CANARY")
    with obs.model("gpt-4o") as call:
        call.fail("refused")

    metrics = measured()
    kinds = [point.attributes["error.type"] for point in points(metrics[DURATION])]
    assert kinds == ["TimeoutError", "refused"]
    assert TOKENS not in metrics


def test_usage_set_by_hand_is_measured_with_tracing_off(measured):
    with obs.model("gpt-4o") as call:
        call.set_usage(input_tokens=3, output_tokens=4)
    assert [point.sum for point in points(measured()[TOKENS])] == [3, 4]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", [model_servers.openai_chat, model_servers.ollama])
def test_a_reply_that_passes_through_two_scopes_is_measured_once(api, streamed, measured):
    reply, chunks = api(Turn("Hello."), "gpt-4o")
    inner = obs.model(lambda: iter(chunks) if streamed else reply)
    list(obs.model(lambda: inner())())
    assert [point.sum for point in points(measured()[TOKENS])] == [125, 30]


def test_an_exemplar_points_to_the_models_span(measured, summary):
    with obs.agent("support"), obs.model("gpt-4o"):
        pass
    [exemplar] = points(measured()[DURATION])[0].exemplars
    assert exemplar.span_id == summary.one("chat").context.span_id


def test_an_unsampled_call_reads_no_content(measured, monkeypatch):
    read = []

    class Watched(dict):
        def get(self, key, default=None):
            read.append(key)
            return super().get(key, default)

    def content_is_read():
        read.clear()
        _, chunks = model_servers.openai_chat(Turn("Hello."), "gpt-4o")
        chunks[1]["choices"][0]["delta"] = Watched(content="Hel")
        list(obs.model(lambda: iter(chunks))())
        return "content" in read

    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_always_on")
    Recording(detail="transparent")
    assert content_is_read()
    with obs.resume({"traceparent": f"00-{'1' * 32}-{'1' * 16}-00"}):
        assert not content_is_read()


def test_verdicts_are_counted_by_check_and_verdict(measured):
    orders = {"A1": "paid", "B2": "paid", "C3": "paid"}

    @obs.check("order_status", read=lambda order: orders[order], expect="refunded")
    def refund(order):
        if order == "A1":
            orders[order] = "refunded"

    for order in orders:
        refund(order)

    counts = points(measured()["agent_obs.verdicts"])
    labels = ("agent_obs.check", "agent_obs.verdict")
    assert [({key: point.attributes[key] for key in labels}, point.value) for point in counts] == [
        ({"agent_obs.check": "order_status", "agent_obs.verdict": "observed"}, 1),
        ({"agent_obs.check": "order_status", "agent_obs.verdict": "needs_evidence"}, 2),
    ]


def test_the_present_conventions_count_each_kind_of_token(measured):
    reply, chunks = model_servers.openai_chat(Turn("Hello."), "gpt-4o")
    reply["usage"]["prompt_tokens_details"]["audio_tokens"] = 25
    list(obs.model(lambda: iter(chunks))())

    metrics = {name.removeprefix("gen_ai.client.inference."): m for name, m in measured().items()}
    counted = {
        (name.removeprefix("usage."), point.attributes.get("gen_ai.token.modality")): point.value
        for name, metric in metrics.items()
        if name.startswith("usage.")
        for point in points(metric)
    }
    assert counted == {
        ("input_tokens", "audio"): 25,
        ("input_tokens", "unknown"): 100,
        ("output_tokens", "unknown"): 30,
        ("cache_read.input_tokens", "unknown"): 100,
        ("cache_write.input_tokens", "unknown"): 20,
        ("reasoning.output_tokens", None): 12,
    }
    sums = [points(metrics[f"operation.{side}_tokens"])[0].sum for side in ("input", "output")]
    assert sums == [125, 30]
    assert 0 < points(metrics["time_to_first_chunk"])[0].sum <= points(metrics["duration"])[0].sum


def test_a_failure_counts_as_a_call_of_no_tokens_and_embeddings_have_their_own_metrics(measured):
    with obs.model("m") as call:
        call.fail("refused")
    with obs.model("e", operation="embeddings") as call:
        call.set_usage(input_tokens=8)

    metrics = measured()
    [failed] = points(metrics["gen_ai.client.inference.operation.input_tokens"])
    assert (failed.count, failed.sum, failed.attributes["error.type"]) == (1, 0, "refused")
    assert points(metrics["gen_ai.client.embeddings.operation.input_tokens"])[0].sum == 8
    assert "gen_ai.client.inference.usage.input_tokens" not in metrics
