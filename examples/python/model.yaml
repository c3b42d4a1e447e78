apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: words
spec:
  model:
    uri: model.py
    parameters: {top: 2}
