# Reads a historian's export. Most files need none of this: see docs/input.md.
#
#   sensor-monitor replay export.csv --config config/historian.yaml

files:
  encoding: cp1252 # As older Windows programs save text.
  zone: Europe/Berlin # Times are local, and the repeated autumn hour is resolved by row order.
  time_format: day-first # 04/03/2026 is the 4th of March.
  exclude: ["*.SP", "*.MODE"] # Set points and controller modes.

channels:
  sentinels: [-9999]
  group:
    # The tag Pump2.Flow becomes the channel Flow of the asset Pump2.
    - match: '[^/]+/([^.]+)\.(.+)'
      asset: '\1'
      channel: '\2'

grid:
  period: 10s
  hold: 1h # A historian stores a value only when it changes.
