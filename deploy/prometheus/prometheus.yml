# For the Compose stack, whose monitor sends its sensor alerts to Alertmanager itself.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [monitor.rules.yml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]
scrape_configs:
  - job_name: sensor-monitor
    static_configs:
      - targets: [monitor:9464]
