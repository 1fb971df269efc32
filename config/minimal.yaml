# The smallest useful config. Every other key has a default: see docs/reference/config.md.
#
#   export ALERT_URL=http://localhost:8080/alerts
#   sensor-monitor check --config config/minimal.yaml
#   sensor-monitor run --config config/minimal.yaml

kafka:
  bootstrap_servers: [localhost:9092]
  topics:
    # Native JSON, keyed by asset:
    # {"timestamp": 1772615730.25, "asset": "pump-2", "values": {"flow": 41.0, "pressure": 6.25}}
    # For anything else, `sensor-monitor peek` prints the entry to put here.
    - name: plant.readings

receivers:
  - type: webhook
    url: ${ALERT_URL}

http:
  listen: 127.0.0.1:9464 # The status page and /metrics.

state:
  directory: ./state # Relative to this file.
