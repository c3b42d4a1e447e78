apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: writer
spec:
  model:
    uri: model.py
    parameters: {name: distilbert/distilgpt2}
