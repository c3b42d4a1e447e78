apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "jitney.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "jitney.name" . }}]
    verbs: [get, create, patch, update]
  # The metrics API's certificate. The operator can read no other Secret.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "jitney.name" . }}]
    verbs: [get, create, patch, update]
  # Where the operator's own pods are.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
