global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [saltweir.rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: saltweir
    static_configs:
      - targets: ["saltweir:4580"]
