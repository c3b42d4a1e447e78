{{- with .Values.monitoring.dashboards }}
{{- if .enabled }}
# Grafana's sidecar copies the keys of every ConfigMap that has its label into one folder, hence their prefix.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jitney-dashboards
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.labels | default dict) (include "jitney.labels" $ | fromYaml) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- range $path, $_ := $.Files.Glob "dashboards/*.json" }}
  jitney-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
