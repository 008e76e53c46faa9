# The parts of the pinned Collector image that collector/otelcol uses, for the Collector's builder.
# `.ci/install-tools otelcol` puts the version from collector/compose.yaml in place of VERSION.
dist:
  name: otelcol
  version: VERSION
  output_path: .
receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver vVERSION
processors:
  - gomod: go.opentelemetry.io/collector/processor/memorylimiterprocessor vVERSION
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/filterprocessor vVERSION
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/tailsamplingprocessor vVERSION
connectors:
  - gomod: go.opentelemetry.io/collector/connector/forwardconnector vVERSION
exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter vVERSION
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter vVERSION
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/prometheusexporter vVERSION
