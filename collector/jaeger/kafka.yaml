# Jaeger that writes spans to Kafka's topic otlp_spans, and reads them from OpenSearch.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317

exporters:
  kafka:
    brokers: ["${env:KAFKA_BROKER}"]
    partition_traces_by_id: true
    producer:
      required_acks: -1 # all replicas in sync
      compression: zstd
    sending_queue:
      # A broker refuses a message over 1 MB, and every span in it would be lost.
      batch: { sizer: bytes, min_size: 500_000, max_size: 900_000, flush_timeout: 200ms }

extensions:
  jaeger_storage:
    backends:
      main:
        opensearch:
          server_urls: ["${env:OPENSEARCH_URL}"]
          # An older trace is not found, even by its id: match this to your retention policy.
          # A request names each day's index, so past 120 days raise OpenSearch's
          # http.max_initial_line_length too, by 30 bytes a day.
          max_span_age: 2880h
  jaeger_query:
    storage:
      traces: main
    http:
      endpoint: 0.0.0.0:16686
    ui:
      config_file: ui.json
    enable_tracing: false

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [kafka]
