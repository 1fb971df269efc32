kafka:
  bootstrap_servers: [kafka:9092]
  topics:
    - name: plant.readings
receivers:
  - type: webhook
    url: ${ALERT_URL}
http:
  listen: 0.0.0.0:9464
  # external_url: https://plant.example.com/monitor
  token: ${MONITOR_TOKEN:-}
state:
  # In Kafka, so that state follows its partition to whichever pod gets it, with no volume.
  topic: sensor-monitor.state
