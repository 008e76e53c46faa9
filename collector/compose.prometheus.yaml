# Takes metrics too, and adds Prometheus with the rules in prometheus/rules.yaml.
services:
  collector:
    volumes:
      - ./otelcol/metrics.yaml:/config/metrics.yaml:ro

  prometheus:
    image: prom/prometheus:v3.7.1
    working_dir: /config
    command: [--config.file=prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./prometheus/prometheus.yaml:/config/prometheus.yaml:ro
      - ./prometheus/rules.yaml:/config/rules.yaml:ro
      # Without its history, Prometheus would take every old count for a new alarm.
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090 # the UI and its API
    depends_on: [collector]

volumes:
  prometheus:
