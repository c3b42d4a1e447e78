# curl -d '{"input_ids": [[101, 7592, 102]], "attention_mask": [[1, 1, 1]], "token_type_ids": [[0, 0, 0]]}' \
#   localhost:8080/predictions/encoder
apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: encoder
spec:
  model:
    uri: hf://Xenova/all-MiniLM-L6-v2
    format: onnx
