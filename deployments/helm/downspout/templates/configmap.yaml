apiVersion: v1
kind: ConfigMap
metadata: {{- include "downspout.metadata" . | nindent 2 }}
data:
  # The file's name is the pipeline's, unless the config gives one.
  {{ include "downspout.name" . }}.yaml: {{ .Values.config | quote }}
