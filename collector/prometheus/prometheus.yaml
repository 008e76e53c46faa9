global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: collector
    # Keeps the program's own labels: `job` is its service's name, and `instance` one process.
    honor_labels: true
    static_configs:
      - targets: [collector:8889]
