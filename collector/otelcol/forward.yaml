# A second destination, with a queue and retries of its own.
exporters:
  otlp_http/backend:
    endpoint: ${env:FORWARD_ENDPOINT}
    headers: ${env:FORWARD_HEADERS}
    sending_queue:
      batch: { sizer: bytes, min_size: 1_000_000, max_size: 3_000_000, flush_timeout: 200ms }

service:
  pipelines:
    traces/backend:
      receivers: [forward]
      exporters: [otlp_http/backend]
