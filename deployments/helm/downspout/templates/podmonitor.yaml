{{- if .Values.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "downspout.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "downspout.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
{{- end }}
