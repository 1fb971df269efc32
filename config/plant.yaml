# A plant with a secured broker, two kinds of gateway and three receivers.
# Take the parts that you need. Every key is in docs/reference/config.md.

kafka:
  bootstrap_servers: [kafka-1.plant.example:9093, kafka-2.plant.example:9093]
  tls: {} # Trusts the system's authorities. For your own, set ca_file.
  sasl:
    mechanism: SCRAM-SHA-512
    username: ${KAFKA_USER:-sensor-monitor}
    password: ${KAFKA_PASSWORD} # Or ${file:/run/secrets/kafka_password}
  topics:
    - name: telegraf
      format: influx
    - name: line2.gateway # {"machine": "pump-2", "ts": "2026-03-04 10:15:30", "data": {"flow": 41}}
      fields:
        value: data.*
        asset: machine
        time: ts
      zone: Europe/Berlin # Its times name no zone.
  dead_letter_topic: sensor-monitor.undecodable

channels:
  exclude: ["test_*"]
  roles: {"*_setpoint": setpoint, "*_count": counter} # Used as predictors, and not tested.
  sentinels: [-9999] # What this gateway sends for no value.

# The defaults are 120, 2,400 and 10 rows. The sensor detectors also use the whole history.
windows:
  test: 2m
  reference: 1h
  hop: 10s

assets:
  pump-*:
    running: {channel: speed, above: 100} # At rest, nothing is scored or learned.
  kiln-1:
    grid:
      period: 10s
      hold: 15m # It reports only on change.
    windows: {test: 20m, reference: 1d, hop: 2m}
    alerts:
      sensitivity: 0.8 # Fewer alerts, at the cost of the weakest faults.

receivers:
  - type: alertmanager
    url: http://localhost:9093
  - type: slack
    url: ${SLACK_URL}
  - type: pagerduty
    routing_key: ${PAGERDUTY_KEY}
    assets: [kiln-*]
    severities: [critical]

http:
  listen: 127.0.0.1:9464
  external_url: https://monitor.plant.example # Notifications link here.
  token: ${SENSOR_MONITOR_TOKEN:-} # Without one, actions such as mute are refused.

state:
  topic: sensor-monitor.state # Lets replicas with no shared disk transfer assets.
