# Jaeger that copies spans from Kafka to OpenSearch. Several of these share the topic's partitions.
receivers:
  kafka:
    brokers: ["${env:KAFKA_BROKER}"]
    # It reads the default topic, otlp_spans. Jaeger 2.12 and 2.20 share no key that names another.
    group_id: jaeger-ingester
    initial_offset: earliest

exporters:
  jaeger_storage_exporter:
    trace_storage: main

extensions:
  jaeger_storage:
    backends:
      main:
        opensearch:
          server_urls: ["${env:OPENSEARCH_URL}"]

service:
  extensions: [jaeger_storage]
  pipelines:
    traces:
      receivers: [kafka]
      exporters: [jaeger_storage_exporter]
