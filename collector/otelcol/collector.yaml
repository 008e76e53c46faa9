# Receives OTLP and passes it to Jaeger. The other files here are merged over this one.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

# Joins what comes in to where it goes, so that sampling and destinations vary independently.
connectors:
  forward:

exporters:
  otlp_grpc/jaeger:
    endpoint: jaeger:4317
    tls:
      insecure: true
    sending_queue:
      # By bytes, since a count of spans cannot keep a request under gRPC's 4 MiB.
      batch: { sizer: bytes, min_size: 1_000_000, max_size: 3_000_000, flush_timeout: 200ms }

service:
  pipelines:
    traces/in:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [forward]
    traces/jaeger:
      receivers: [forward]
      exporters: [otlp_grpc/jaeger]
