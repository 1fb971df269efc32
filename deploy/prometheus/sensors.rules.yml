# Sensor alerts by way of Prometheus. Leave this file out if the monitor has an alertmanager
# receiver, which sends the same alerts with their summary and link.
groups:
  - name: sensors
    rules:
      # Without `instance`, so that an asset's move to another replica is no new alert.
      - alert: SensorAlert
        expr: >
          max by (job, asset, channel, kind, severity)
            (sensor_monitor_alert_firing == 1 unless sensor_monitor_alert_muted)
        annotations:
          summary: "{{ $labels.asset }}{{ with $labels.channel }} / {{ . }}{{ end }}: {{ $labels.kind }}"

      # A series that is 0 from its first scrape is an alert that fired and resolved between two.
      - alert: SensorAlertWasBrief
        expr: >
          max by (job, asset, channel, kind) (
            (sensor_monitor_alert_firing and max_over_time(sensor_monitor_alert_firing[10m]) == 0)
            unless sensor_monitor_alert_muted
            unless on (job, instance) max_over_time(sensor_monitor_consumer_lag_messages[6m]) > 10000
          )
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.asset }}{{ with $labels.channel }} / {{ . }}{{ end }}: {{ $labels.kind }}, already over"
