# Also the owner of the APIService, Secret and Lease that the operator makes, so that uninstalling removes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "jitney.clusterMetadata" . | nindent 2 }}
rules:
  # Models: their status can be written, and their spec cannot.
  - apiGroups: [jitney.dev]
    resources: [inferencemodels]
    verbs: [get, list, watch]
  - apiGroups: [jitney.dev]
    resources: [inferencemodels/status]
    verbs: [patch]

  # What a model becomes. Deployments and Services are deleted by the garbage collector alone.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  # configmap:// models and their copies, and the API server's CA in kube-system.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]

  # Which pods are a model's own, and why one does not start.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]

  # The metrics API.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1beta2.custom.metrics.k8s.io]
    verbs: [get, create, patch, delete]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1beta1.custom.metrics.k8s.io]
    verbs: [get]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ include "jitney.name" . }}]
    verbs: [get]
