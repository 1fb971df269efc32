# Alerts show on Alertmanager's page. To pass them on, give this receiver an integration.
route:
  receiver: plant
  group_by: [alertname, asset]
  group_wait: 10s
  group_interval: 1m
receivers:
  - name: plant
