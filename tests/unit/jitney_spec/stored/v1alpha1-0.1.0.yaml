# The fields of release 0.1.0 for a model on a volume. Later releases must open this file whole, so never edit it.
apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: everything
spec:
  model:
    uri: pvc://models/sentiment
    name: sentiment_v2
    format: huggingface
    task: text-classification
    entrypoint: model.py:Model
    parameters: {threshold: 0.5, labels: [a, b]}
  runtime:
    engine: torch
    precision: bf16
    compile: true
    workers: 2
    image: registry.example.com/team/runtime:1
  gpu: {count: 2, resource: nvidia.com/mig-1g.10gb}
  batching:
    maxBatchSize: 16
    maxDelay: 5ms
    maxQueueSize: 256
    timeout: 1m30s
    hangTimeout: 20s
    retry: false
  latencyTarget: 250ms
  resources:
    requests: {cpu: 0.5, memory: 1Gi}
    limits: {cpu: 2, memory: 4Gi}
  scaling: {minReplicas: 2, maxReplicas: 5, metric: load, target: 0.6}
  rollout: {progressDeadline: 30m}
  service:
    type: NodePort
    labels: {team: search}
    annotations: {example.com/internal: "true"}
  pod:
    labels: {team: search}
    annotations: {example.com/owner: ada}
    env: [{name: MODE, value: fast}]
    envFrom: [{secretRef: {name: keys}}]
    volumes: [{name: scratch, emptyDir: {}}]
    volumeMounts: [{name: scratch, mountPath: /scratch}]
    initContainers: [{name: prepare, image: "registry.example.com/team/prepare:1"}]
    nodeSelector: {pool: gpu}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]
    tolerations: [{key: spot, operator: Exists}]
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
    securityContext: {fsGroup: 4000}
    serviceAccountName: reader
    imagePullSecrets: [{name: registry}]
    priorityClassName: serving
    runtimeClassName: nvidia
  suspend: true
status:
  observedGeneration: 1
  url: http://everything.default.svc
  replicas: 0
  readyReplicas: 0
  runtimeImage: registry.example.com/team/runtime:1
  conditions:
    - type: Ready
      status: "False"
      reason: Suspended
      message: There are no pods, because spec.suspend is true.
      observedGeneration: 1
      lastTransitionTime: "2026-01-01T00:00:00Z"
