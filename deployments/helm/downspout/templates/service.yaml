apiVersion: v1
kind: Service
metadata: {{- include "downspout.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # Metrics and the dashboard matter most during an outage.
  selector: {{- include "downspout.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
