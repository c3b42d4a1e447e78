# The fields of release 0.1.0 for a model that sleeps. Later releases must open this file whole, so never edit it.
apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: sleeping
spec:
  model:
    uri: https://example.com/resnet.mar
    format: torchserve
    cache: {claimName: models}
  scaling: {minReplicas: 0, maxReplicas: 4, metric: queueDepth, scaleToZeroAfter: 30m, wakeTimeout: 5m}
  auth:
    secretRef: {name: tokens}
  rollout: {allowDowntime: true}
  suspend: true
status:
  observedGeneration: 1
