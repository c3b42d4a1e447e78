apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: sentiment
spec:
  model:
    uri: hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english
