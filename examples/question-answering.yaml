# curl -d '{"question": "Who drives?", "context": "Ada drives the jitney."}' localhost:8080/predictions/answers
apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: answers
spec:
  model:
    uri: hf://deepset/tinyroberta-squad2
  runtime:
    engine: onnxruntime
    workers: 2
