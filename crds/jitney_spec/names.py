"""What the resource is called in Kubernetes."""

GROUP = "jitney.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "InferenceModel"
PLURAL = "inferencemodels"
MODEL_LABEL = f"{GROUP}/model"
