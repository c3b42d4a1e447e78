apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "jitney.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "jitney.selector" . | nindent 6 }}
