# The monitor's own health. The first two rules find its targets by the job name, or by the pod label
# that deploy/kubernetes sets, as an annotation-based scrape job maps it.
groups:
  - name: sensor-monitor
    rules:
      - alert: SensorMonitorDown
        expr: up{job=~"(.*/)?sensor-monitor"} == 0 or up{app_kubernetes_io_name="sensor-monitor"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Read its log."

      - alert: SensorMonitorAbsent
        expr: >
          absent(up{job=~"(.*/)?sensor-monitor"})
          and on () absent(up{app_kubernetes_io_name="sensor-monitor"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target for the monitor, so no sensor is monitored.

      # A process that restarts between scrapes is never down for long enough.
      - alert: SensorMonitorCrashLooping
        expr: >
          changes(process_start_time_seconds[30m]) >= 3
          and on (job, instance) last_over_time(sensor_monitor_build_info[30m])
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Read its log, and check its memory limit."

      - alert: SensorMonitorNotScoring
        expr: sensor_monitor_live == 0 or sensor_monitor_source_connected == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is stuck, or cannot reach Kafka or a schema registry. Its status page says why."

      # A shrinking backlog needs no action.
      - alert: SensorMonitorLagging
        expr: >
          sensor_monitor_consumer_lag_messages > 10000
          and deriv(sensor_monitor_consumer_lag_messages[10m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not catching up. Add replicas and partitions."

      - alert: SensorMonitorRejectingInput
        expr: >
          sum by (job, instance, reason) (rate(sensor_monitor_rejected_total{reason!~"duplicate|unmapped_field|unsupported_type"}[5m]))
          > on (job, instance) group_left 0.05 * rate(sensor_monitor_readings_total[5m])
          or
          sum by (job, instance, reason) (rate(sensor_monitor_rejected_total{reason="malformed"}[5m]))
          > on (job, instance) group_left
          0.05 * sum by (job, instance) (rate(sensor_monitor_messages_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the input is rejected as {{ $labels.reason }}. Run sensor-monitor peek."

      - alert: SensorMonitorDeliveryFailing
        expr: >
          sensor_monitor_outbox_oldest_seconds > 120
          or (sensor_monitor_receiver_up == 0 and rate(sensor_monitor_delivery_failures_total[2m]) > 0)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Alerts are not reaching {{ $labels.receiver }}. Run sensor-monitor notify."

      - alert: SensorMonitorLostEvents
        expr: increase(sensor_monitor_dropped_events_total{reason=~"overflow|rejected"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Events for {{ $labels.receiver }} were lost ({{ $labels.reason }})."

      # The second half catches a loss found at start-up, before the first scrape.
      - alert: SensorMonitorLostMessages
        expr: >
          increase(sensor_monitor_lost_messages_total[15m]) > 0
          or (sensor_monitor_lost_messages_total > 0 and time() - process_start_time_seconds < 900)
        labels: {severity: warning}
        annotations:
          summary: Kafka deleted messages before they were read. Lengthen the topic's retention.

      - alert: SensorMonitorCheckpointsFailing
        expr: increase(sensor_monitor_checkpoint_failures_total[5m]) > 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot store its state. Check the disk or the state topic."

      # While messages arrive, a checkpoint is due every interval. The timestamp starts at 0.
      - alert: SensorMonitorCheckpointStale
        expr: >
          time() - sensor_monitor_checkpoint_timestamp_seconds > 5400 + sensor_monitor_checkpoint_interval_seconds
          and on (job, instance) time() - process_start_time_seconds > 5400
          and on (job, instance) increase(sensor_monitor_messages_total[20m] offset 70m) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is 90 minutes late with a checkpoint."

      - alert: SensorMonitorSplitAssets
        expr: sensor_monitor_split_assets > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An asset reaches two replicas, and repartitioning failed. /readyz says why.

      - alert: SensorMonitorConfigRefused
        expr: sensor_monitor_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new config, and would not restart with it."
