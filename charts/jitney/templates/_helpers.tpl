{{/* Not made from the release's name: a cluster has one CRD and one APIService, and so one operator. */}}
{{- define "jitney.name" -}}
jitney-operator
{{- end }}

{{- define "jitney.selector" -}}
app.kubernetes.io/name: {{ include "jitney.name" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "jitney.labels" -}}
{{ include "jitney.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "jitney.clusterMetadata" -}}
name: {{ include "jitney.name" . }}
labels:
  {{- include "jitney.labels" . | nindent 2 }}
{{- end }}

{{- define "jitney.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "jitney.clusterMetadata" . }}
{{- end }}
