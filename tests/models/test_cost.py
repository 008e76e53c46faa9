"""Cost, from the real price table."""

import subprocess
import sys

import genai_prices
import pytest

import otel_agent_obs as obs
from tests.support import model_servers
from tests.support.model_clients import ANTHROPIC, Way
from tests.support.model_servers import Turn


def reply_of(model, api=model_servers.openai_chat):
    return api(Turn("Hello."), model)[0]


@pytest.fixture
def cost(summary):
    def of(reply, *name, **options):
        obs.model(*name, **options)(lambda: reply)()
        return summary.spans[-1].attributes.get("agent_obs.cost.usd")

    return of


def test_each_kind_of_token_has_its_own_rate(cost):
    reply = reply_of("claude-sonnet-4-5", model_servers.anthropic)
    # Dollars a million: fresh 3, read from the cache 0.30, written to it 3.75, output 15.
    assert cost(reply) == pytest.approx((5 * 3 + 100 * 0.30 + 20 * 3.75 + 30 * 15) / 1e6)
    reply["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": 20}
    assert cost(reply) == pytest.approx((5 * 3 + 100 * 0.30 + 20 * 6 + 30 * 15) / 1e6)


def test_the_service_tier_sets_the_rate(cost):
    reply = reply_of("gpt-5")
    assert cost({**reply, "service_tier": "flex"}) < cost(reply)


@pytest.mark.parametrize("model", ["our-own-model", "mistral-ocr-latest"])
def test_a_model_with_no_price_by_the_token_has_no_cost(model, cost):
    assert cost(reply_of(model)) is None


def test_the_requested_model_is_priced_if_the_replys_is_unknown(cost):
    assert cost(reply_of("snapshot-7"), "gpt-4o") == cost(reply_of("gpt-4o")) > 0


def test_another_vendors_model_in_openais_form_is_priced_unless_a_provider_is_given(cost):
    reply = reply_of("deepseek-chat")
    assert cost(reply) > 0
    assert cost(reply, provider="ollama") is None


@pytest.mark.parametrize(
    ("provider", "model"),
    [("x_ai", "grok-3"), ("gcp.gen_ai", "gemini-2.5-flash"), ("azure.ai.openai", "gpt-4o")],
)
def test_the_conventions_names_for_providers_are_understood(provider, model, cost):
    assert cost(reply_of(model), provider=provider) > 0


def test_usage_set_by_hand_is_priced_unless_it_contradicts_itself(summary):
    for cached in (0, 2_000_000):
        with obs.model("gpt-4o") as call:
            call.set_usage(input_tokens=100_000, cache_read_tokens=cached)
    assert [span.attributes.get("agent_obs.cost.usd") for span in summary.spans] == [0.25, None]


@pytest.mark.parametrize(
    ("setup", "priced"), [("", True), ("sys.modules['genai_prices'] = None", False)]
)
def test_pricing_opens_no_socket_and_is_silent_without_the_extra(setup, priced):
    program = f"""
import sys, otel_agent_obs as obs
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
{setup}
exporter = InMemorySpanExporter()
obs.configure("test", exporter=exporter)
network = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, _: event in network and print(event))
obs.model(lambda: {reply_of("gpt-4o")})()
obs.flush(30)
[span] = exporter.get_finished_spans()
print(span.attributes["gen_ai.usage.input_tokens"], "agent_obs.cost.usd" in span.attributes)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"125 {priced}\n", "")


def listed(reply, provider, flavor="default", **terms):
    """The price by the table's own reading of the reply."""
    usage = genai_prices.extract_usage(reply, provider_id=provider, api_flavor=flavor)
    return pytest.approx(float(usage.calc_price(price_context=terms).total_price))


@pytest.mark.parametrize("reasoning", [1400, 2809])
@pytest.mark.parametrize("has_total", [True, False])
def test_reasoning_that_xai_counts_apart_is_output(reasoning, has_total, cost, summary):
    usage = {"prompt_tokens": 10120, "completion_tokens": 1499}
    usage["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    usage |= {"total_tokens": 10120 + 1499 + reasoning} if has_total else {}
    reply = reply_of("grok-4") | {"usage": usage}
    assert cost(reply) == listed(reply, "x-ai", "chat")
    assert summary.one().attributes["gen_ai.usage.output_tokens"] == 1499 + reasoning


def test_reasoning_that_a_gateway_has_counted_is_not_added_again(cost, summary):
    cost(reply_of("grok-4"))
    assert summary.one().attributes["gen_ai.usage.output_tokens"] == 30


def round_of(kind, given, spent, **more):
    return {"type": kind, "input_tokens": given, "output_tokens": spent, **more}


@pytest.mark.parametrize("streamed", [False, True])
def test_compaction_and_an_advisor_are_billed_each_at_its_own_rate(streamed, server, summary):
    rounds = [
        round_of("compaction", 180_000, 3500),
        round_of("advisor_message", 1000, 100, model="claude-opus-4-5"),
        round_of("message", 23_000, 1000),
    ]
    reply, events = model_servers.anthropic(Turn("Hello."), "claude-sonnet-4-5")
    reply["usage"] = {"input_tokens": 23_000, "output_tokens": 1000, "iterations": rounds}
    events[0]["message"]["usage"] = {"input_tokens": 23_000, "output_tokens": 1}
    events[-2]["usage"] = reply["usage"]
    server.turns = [Turn(canned=events if streamed else reply)]
    Way(ANTHROPIC, "stream" if streamed else "whole").run(server)

    found = summary.one().attributes
    assert found["gen_ai.usage.input_tokens"] == 204_000
    assert found["gen_ai.usage.output_tokens"] == 4600
    # No round is over 200,000 tokens, from where this model's rates double.
    dollars = (203_000 * 3 + 4500 * 15 + 1000 * 5 + 100 * 25) / 1e6
    assert found["agent_obs.cost.usd"] == pytest.approx(dollars)


@pytest.mark.parametrize("tier", [{"serviceTier": "flex"}, {"trafficType": "ON_DEMAND_FLEX"}])
def test_geminis_flex_tier_has_its_own_rate(tier, cost):
    reply = reply_of("gemini-4-neon", model_servers.gemini)
    standard = cost(reply)
    reply["usageMetadata"] |= tier
    assert standard > cost(reply) == listed(reply, "google", service_tier="flex")


def test_audio_has_its_own_rate_and_attribute(cost, summary):
    reply = reply_of("gemini-2.5-flash", model_servers.gemini)
    reply["usageMetadata"] |= {
        "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 80}],
        "cacheTokensDetails": [{"modality": "AUDIO", "tokenCount": 60}],
    }
    assert cost(reply) == listed(reply, "google")
    assert summary.one().attributes["gen_ai.usage.audio.input_tokens"] == 80
    assert summary.one().attributes["gen_ai.usage.audio.cache_read.input_tokens"] == 60


def test_anthropics_searches_and_bedrocks_cache_cost_what_the_table_reads(cost):
    reply = reply_of("claude-sonnet-4-5", model_servers.anthropic)
    reply["usage"]["server_tool_use"] = {"web_search_requests": 2}
    assert cost(reply) == listed(reply, "anthropic")
    model = "anthropic.claude-sonnet-4-5-20250929-v1:0"
    reply = reply_of(model, model_servers.bedrock)
    assert cost(reply, model) == listed(reply | {"model": model}, "aws")


LOADING = """
import sys, threading, otel_agent_obs as obs
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

def note(event, arguments):
    if event == "import" and arguments[0] == "genai_prices":
        print(threading.current_thread() is threading.main_thread())
        begun.set()

begun = threading.Event()
sys.addaudithook(note)
if hosted := sys.argv[2] == "host":
    trace.set_tracer_provider(TracerProvider())
obs.configure("test", file=sys.argv[1])
with obs.model("gpt-4o") as call:
    assert not hosted or begun.wait(60)
    call.set_usage(input_tokens=100_000)
"""


@pytest.mark.parametrize("provider", ["ours", "host"])
def test_the_table_is_not_loaded_on_the_agents_thread(provider, tmp_path):
    command = [sys.executable, "-c", LOADING + "obs.flush(60)", tmp_path / "trace", provider]
    assert subprocess.check_output(command, text=True) == "False\n"
    assert '{"doubleValue":0.25}' in (tmp_path / "trace").read_text()
