# No image is published. `make images REGISTRY=...` builds and pushes them, and prints the values to set.

runtime:
  # For models with no runtime.image of their own. Changing either restarts no model.
  image: ""
  # For those that also have a GPU.
  gpuImage: ""

operator:
  image: ""
  imagePullPolicy: IfNotPresent
  imagePullSecrets: []
  # One replica writes, and all serve the metrics API. While that API is down, no namespace can be deleted.
  replicas: 2
  logLevel: info
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  podLabels: {}
  podAnnotations: {}
  env: []
  nodeSelector: {}
  tolerations: []
  # If empty, the replicas prefer different nodes.
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}

monitoring:
  # prometheus.io/* annotations, for a Prometheus that finds pods by them. A model gets them when its pods next change.
  scrapeAnnotations: false
  # These two need the Prometheus Operator's CRDs. The labels are those that your Prometheus selects by.
  podMonitor:
    enabled: false
    labels: {}
    interval: 15s
  prometheusRule:
    enabled: false
    labels: {}
  # ConfigMaps for Grafana's sidecar, by default in the release's namespace.
  dashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}
    namespace: ""
