# Monitors a process against a pinned healthy recording, and raises one alert on the asset when it
# deviates. Tuned on SKAB and Tennessee Eastman; see docs/process.md.
#
#   sensor-monitor replay today.csv --reference healthy.csv --config config/process.yaml
#
# For `run`, add the kafka and receivers sections, and set windows.pinned.

windows:
  test: 60
  hop: 2
  # pinned: healthy.csv

alerts:
  # A process fault moves many channels, and the sensor detectors would flag some of them.
  sensors: false

process:
  detectors: [dynamic, relation]
  margin: 1.2 # Raise it for fewer false alerts.
  fire_after: 1
  resolve_after: 5
