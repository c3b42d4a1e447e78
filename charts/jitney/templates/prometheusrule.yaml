{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: jitney
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) (.labels | default dict) (include "jitney.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- $.Files.Get "alerts/jitney.yaml" | trim | nindent 2 }}
{{- end }}
{{- end }}
