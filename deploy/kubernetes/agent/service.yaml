apiVersion: v1
kind: Service
metadata:
  name: agent
  labels: {app.kubernetes.io/name: sideclaw}
spec:
  clusterIP: None
  # Metrics matter most, and the API still works, while OpenClaw is down.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: sideclaw}
  ports:
    - {name: telemetry, port: 9464, targetPort: telemetry}
