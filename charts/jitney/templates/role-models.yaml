{{- range .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ quote . }}
  name: {{ include "jitney.name" $ }}-models
  labels:
    {{- include "jitney.labels" $ | nindent 4 }}
rules:
  {{- include "jitney.modelRules" $ | nindent 2 }}
{{- end }}
