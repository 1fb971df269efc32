# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [sensors.rules.yml, monitor.rules.yml]
evaluation_interval: 1m

tests:
  - name: an active alert fires unless it is muted, and ends with its series
    interval: 1m
    input_series:
      - {series: 'sensor_monitor_alert_firing{instance="a", asset="pump", channel="flow", kind="drift", severity="warning"}', values: 1 1 1 0 0 0}
      - {series: 'sensor_monitor_alert_firing{instance="a", asset="fan", kind="silent", severity="critical"}', values: 1 1 1 1 1 1}
      - {series: 'sensor_monitor_alert_muted{instance="a", asset="fan", kind="silent", severity="critical"}', values: 1 1 1 stale}
    alert_rule_test:
      - eval_time: 2m
        alertname: SensorAlert
        exp_alerts:
          - exp_labels: {asset: pump, channel: flow, kind: drift, severity: warning}
            exp_annotations: {summary: "pump / flow: drift"}
      - eval_time: 4m
        alertname: SensorAlert
        exp_alerts:
          - exp_labels: {asset: fan, kind: silent, severity: critical}
            exp_annotations: {summary: "fan: silent"}
      - {eval_time: 4m, alertname: SensorAlertWasBrief, exp_alerts: []}

  - name: an alert between two scrapes is reported, unless it came of a backlog
    interval: 1m
    input_series:
      - {series: 'sensor_monitor_alert_firing{instance="a", asset="pump", channel="flow", kind="spike", severity="warning"}', values: _ 0 0 0}
      - {series: 'sensor_monitor_alert_firing{instance="b", asset="fan", channel="rpm", kind="spike", severity="warning"}', values: _ 0 0 0}
      - {series: 'sensor_monitor_consumer_lag_messages{instance="b"}', values: 500000 0 0 0}
    alert_rule_test:
      - eval_time: 2m
        alertname: SensorAlertWasBrief
        exp_alerts:
          - exp_labels: {asset: pump, channel: flow, kind: spike, severity: info}
            exp_annotations: {summary: "pump / flow: spike, already over"}

  - name: a healthy replica raises nothing, through a restart, a backlog and a failed attempt
    interval: 1m
    input_series:
      - {series: 'up{job="sensor-monitor", instance="a"}', values: 1 0 1x30}
      - {series: 'sensor_monitor_live{instance="a"}', values: 1x30}
      - {series: 'sensor_monitor_source_connected{instance="a"}', values: 1 0 1x30}
      - {series: 'sensor_monitor_consumer_lag_messages{instance="a"}', values: 900000-20000x30}
      - {series: 'sensor_monitor_readings_total{instance="a"}', values: 0+6000x30}
      - {series: 'sensor_monitor_rejected_total{instance="a", reason="late"}', values: 0+60x30}
      - {series: 'sensor_monitor_rejected_total{instance="a", reason="duplicate"}', values: 0+3000x30}
      - {series: 'sensor_monitor_receiver_up{instance="a", receiver="slack"}', values: 1 0x30}
      - {series: 'sensor_monitor_delivery_failures_total{instance="a", receiver="slack"}', values: 0 1x30}
      - {series: 'sensor_monitor_dropped_events_total{instance="a", receiver="slack", reason="muted"}', values: 0+2x30}
      - {series: 'sensor_monitor_checkpoint_failures_total{instance="a"}', values: 0 1x30}
      - {series: 'sensor_monitor_split_assets{instance="a"}', values: 0x30}
      - {series: 'sensor_monitor_build_info{instance="a"}', values: 1x30}
      - {series: 'process_start_time_seconds{instance="a"}', values: 0 60x30}
      - {series: 'process_start_time_seconds{instance="another-program"}', values: 0+60x30}
      - {series: 'sensor_monitor_config_valid{instance="a"}', values: 1 0 1x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: each fault raises its own alert
    interval: 1m
    input_series:
      - {series: 'up{job="sensor-monitor", instance="down"}', values: 0x20}
      - {series: 'up{job="kubernetes-pods", app_kubernetes_io_name="sensor-monitor", instance="pod"}', values: 0x20}
      - {series: 'up{job="kubernetes-pods", app_kubernetes_io_name="other", instance="other"}', values: 0x20}
      - {series: 'sensor_monitor_build_info{instance="looping"}', values: 1x20}
      - {series: 'process_start_time_seconds{instance="looping"}', values: 0+60x20}
      - {series: 'sensor_monitor_live{instance="stuck"}', values: 0x20}
      - {series: 'sensor_monitor_source_connected{instance="cut-off"}', values: 0x20}
      - {series: 'sensor_monitor_consumer_lag_messages{instance="a"}', values: 20000+500x20}
      - {series: 'sensor_monitor_readings_total{instance="a"}', values: 0+6000x20}
      - {series: 'sensor_monitor_messages_total{instance="a", topic="plant"}', values: 0+100x20}
      - {series: 'sensor_monitor_rejected_total{instance="a", reason="late"}', values: 0+600x20}
      - {series: 'sensor_monitor_rejected_total{instance="a", reason="malformed"}', values: 0+10x20}
      - {series: 'sensor_monitor_outbox_oldest_seconds{instance="a", receiver="slack"}', values: 0+60x20}
      - {series: 'sensor_monitor_receiver_up{instance="a", receiver="alertmanager"}', values: 0x20}
      - {series: 'sensor_monitor_delivery_failures_total{instance="a", receiver="alertmanager"}', values: 0+4x20}
      - {series: 'sensor_monitor_dropped_events_total{instance="a", receiver="slack", reason="overflow"}', values: 0x10 2x10}
      - {series: 'sensor_monitor_lost_messages_total{instance="a"}', values: 0x10 500x10}
      - {series: 'sensor_monitor_lost_messages_total{instance="new"}', values: _x17 500x3}
      - {series: 'process_start_time_seconds{instance="new"}', values: _x17 1000x3}
      - {series: 'sensor_monitor_checkpoint_failures_total{instance="a"}', values: 0+6x20}
      - {series: 'sensor_monitor_split_assets{instance="a"}', values: 1x20}
      - {series: 'sensor_monitor_config_valid{instance="a"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SensorMonitorDown"}', value: 2}
          - {labels: '{alertname="SensorMonitorCrashLooping"}', value: 1}
          - {labels: '{alertname="SensorMonitorNotScoring"}', value: 2}
          - {labels: '{alertname="SensorMonitorLagging"}', value: 1}
          - {labels: '{alertname="SensorMonitorRejectingInput"}', value: 2}
          - {labels: '{alertname="SensorMonitorDeliveryFailing"}', value: 2}
          - {labels: '{alertname="SensorMonitorLostEvents"}', value: 1}
          - {labels: '{alertname="SensorMonitorLostMessages"}', value: 2}
          - {labels: '{alertname="SensorMonitorCheckpointsFailing"}', value: 1}
          - {labels: '{alertname="SensorMonitorSplitAssets"}', value: 1}
          - {labels: '{alertname="SensorMonitorConfigRefused"}', value: 1}

  - name: a checkpoint is stale only if messages have arrived since, and the write budget allows one
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="stale"}', values: 0x100}
      - {series: 'sensor_monitor_checkpoint_timestamp_seconds{instance="stale"}', values: 60x100}
      - {series: 'sensor_monitor_messages_total{instance="stale", topic="plant"}', values: 0+100x100}
      - {series: 'sensor_monitor_checkpoint_interval_seconds{instance="stale"}', values: 10x100}
      - {series: 'process_start_time_seconds{instance="large"}', values: 0x100}
      - {series: 'sensor_monitor_checkpoint_timestamp_seconds{instance="large"}', values: 60x100}
      - {series: 'sensor_monitor_messages_total{instance="large", topic="plant"}', values: 0+100x100}
      - {series: 'sensor_monitor_checkpoint_interval_seconds{instance="large"}', values: 7000x100}
      - {series: 'process_start_time_seconds{instance="idle"}', values: 0x100}
      - {series: 'sensor_monitor_checkpoint_interval_seconds{instance="idle"}', values: 10x100}
      - {series: 'sensor_monitor_checkpoint_timestamp_seconds{instance="idle"}', values: 60x100}
      - {series: 'sensor_monitor_messages_total{instance="idle", topic="plant"}', values: 100x100}
    alert_rule_test:
      - eval_time: 100m
        alertname: SensorMonitorCheckpointStale
        exp_alerts:
          - exp_labels: {instance: stale, severity: warning}
            exp_annotations: {summary: "stale is 90 minutes late with a checkpoint."}

  - name: a pod of a Kubernetes scrape job counts as a replica
    interval: 1m
    input_series:
      - {series: 'up{job="kubernetes-pods", app_kubernetes_io_name="sensor-monitor"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: SensorMonitorAbsent, exp_alerts: []}

  - name: no replica at all
    interval: 1m
    alert_rule_test:
      - eval_time: 6m
        alertname: SensorMonitorAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Prometheus has no target for the monitor, so no sensor is monitored."}
