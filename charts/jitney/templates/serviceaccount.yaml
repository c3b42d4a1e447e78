apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "jitney.metadata" . | nindent 2 }}
