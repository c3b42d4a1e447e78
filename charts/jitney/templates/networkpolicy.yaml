{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "jitney.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "jitney.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      from: {{ $policy.apiServerFrom | default list | toJson }}
    - ports: [{port: metrics}]
      from: {{ $policy.metricsFrom | default list | toJson }}
    # The activator has one of these for each model that may sleep.
    - ports: [{port: 20000, endPort: 29999}]
      from: {{ $policy.activatorFrom | default list | toJson }}
{{- end }}
