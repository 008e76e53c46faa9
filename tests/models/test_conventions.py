"""Our names against those in OpenTelemetry's own package of semantic conventions."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

import otel_agent_obs as obs
from otel_agent_obs import _names
from otel_agent_obs._models.replies import APIS
from otel_agent_obs._models.replies.providers import KNOWN


def gen_ai_names(module):
    values = (value for name, value in vars(module).items() if name.isupper())
    return {value for value in values if isinstance(value, str) and value.startswith("gen_ai.")}


def values(enum):
    return {member.value for member in enum}


def test_every_gen_ai_name_is_a_published_one():
    ours = gen_ai_names(_names) - {_names.EVALUATION_EVENT}  # The package names no events.
    assert len(ours) > 20
    assert ours - gen_ai_names(gen_ai_attributes) - gen_ai_names(gen_ai_metrics) == set()


def test_operations_and_providers_have_published_values():
    operations = {_names.CHAT, _names.INVOKE_AGENT, _names.EXECUTE_TOOL}
    assert operations <= values(gen_ai_attributes.GenAiOperationNameValues)
    # The conventions have no name for Ollama, and LangChain is no provider.
    providers = ({api.PROVIDER for api in APIS} | KNOWN) - {"ollama", ""}
    assert providers <= values(gen_ai_attributes.GenAiProviderNameValues)


def test_the_histograms_have_the_published_units_and_buckets(measured):
    with obs.model("some-model") as call:
        call.set_usage(input_tokens=1, output_tokens=1)

    ours, meter = measured(), MeterProvider(shutdown_on_exit=False).get_meter("published")
    tokens = gen_ai_metrics.create_gen_ai_client_token_usage(meter)
    duration = gen_ai_metrics.create_gen_ai_client_operation_duration(meter)
    for published, ends in [(tokens, (1, 67_108_864)), (duration, (0.01, 81.92))]:
        assert ours[published.name].unit == published.unit
        bounds = ours[published.name].data.data_points[0].explicit_bounds
        assert (bounds[0], bounds[-1]) == ends
    kinds = {point.attributes[_names.TOKEN_TYPE] for point in ours[tokens.name].data.data_points}
    assert kinds == values(gen_ai_attributes.GenAiTokenTypeValues)
