# On a laptop:   jitney serve examples/own-image/fare.yaml
# On a cluster:  build and push the Dockerfile beside this file, name the image below, and `kubectl apply` this file.
#
#   curl -d '{"kilometres": 4, "minutes": 12}' localhost:8080/predictions/fare
apiVersion: jitney.dev/v1alpha1
kind: InferenceModel
metadata:
  name: fare
spec:
  model:
    uri: model  # Beside this file on a laptop, and in the image's working directory on a cluster.
  runtime:
    image: registry.example.com/team/fare:1
