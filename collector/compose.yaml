# The OpenTelemetry Collector in front of Jaeger, which keeps its traces in memory.
#
#   docker compose -f collector/compose.yaml up
#
# The other compose.*.yaml files add to this one, in any combination. See docs/backends.md.
name: otel-agent-obs

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.159.0
    working_dir: /config
    command:
      - --config=collector.yaml
      - --config=sampling.yaml
      - --config=forward.yaml
      - --config=metrics.yaml
    volumes:
      - ./otelcol/collector.yaml:/config/collector.yaml:ro
      # Compose merges mounts but not commands, so each option is a mount that a file replaces.
      - ./otelcol/off.yaml:/config/sampling.yaml:ro
      - ./otelcol/off.yaml:/config/forward.yaml:ro
      - ./otelcol/off.yaml:/config/metrics.yaml:ro
    ports:
      - 127.0.0.1:4317:4317 # OTLP over gRPC
      - 127.0.0.1:4318:4318 # OTLP over HTTP
    depends_on: [jaeger]

  jaeger:
    image: jaegertracing/jaeger:2.20.0
    working_dir: /config
    command: [--config=jaeger.yaml]
    volumes:
      - ./jaeger/memory.yaml:/config/jaeger.yaml:ro
      - ./jaeger/ui.json:/config/ui.json:ro
    ports:
      - 127.0.0.1:16686:16686 # the UI and its API
