{{- define "downspout.name" -}}
{{ contains "downspout" .Release.Name | ternary .Release.Name (printf "%s-downspout" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "downspout.labels" -}}
app.kubernetes.io/name: downspout
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "downspout.metadata" -}}
name: {{ include "downspout.name" . }}
labels: {{- include "downspout.labels" . | nindent 2 }}
{{- end }}
