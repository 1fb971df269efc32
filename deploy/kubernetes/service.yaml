apiVersion: v1
kind: Service
metadata:
  name: sensor-monitor
spec:
  # A pod that is not ready is the one whose status page is needed.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 9464, targetPort: http}
