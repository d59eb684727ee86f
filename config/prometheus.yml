# The Prometheus of compose.yaml. Its alerts show on its own page; to be told of them, add an
# `alerting` section that names your Alertmanager.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # alerts.yml looks for this job's name.
  - job_name: deja
    authorization:
      # A token with the `read` right.
      credentials_file: /run/secrets/prometheus.token
    static_configs:
      - targets: ["deja:7341"]
