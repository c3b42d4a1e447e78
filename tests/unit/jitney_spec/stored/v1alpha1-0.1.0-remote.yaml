# The fields of release 0.1.0 for a remote model. Later releases must open this file whole, so never edit it.
apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: remote
spec:
  model:
    uri: s3://models/sentiment.tar.gz
    sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
    secretRef: {name: s3-keys}
    artifacts:
      weights:
        uri: https://example.com/weights.safetensors
        sha256: 60303ae22b998861bce3b28f33eec1be758a213c86c93c076dbe9f558c11c752
    trustRemoteCode: true
    installRequirements: true
  batching: {maxStreams: 8}
  suspend: true
status:
  observedGeneration: 1
