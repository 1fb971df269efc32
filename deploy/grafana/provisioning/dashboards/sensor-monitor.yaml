apiVersion: 1
providers:
  - name: sensor-monitor
    type: file
    folder: Sensor monitor
    options:
      path: /etc/grafana/dashboards
