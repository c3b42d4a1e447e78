# curl -d 'A shared taxi' localhost:8080/predictions/embeddings
apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: embeddings
spec:
  model:
    uri: hf://sentence-transformers/all-MiniLM-L6-v2
  runtime:
    engine: onnxruntime
    workers: 2
