"""The Service in front of a model's pods."""

from jitney_operator import kinds
from jitney_operator.kinds import Manifest
from jitney_operator.manifests.metadata import labels, owned_by, selector, without_empty
from jitney_spec import InferenceModel


def service(model: InferenceModel) -> Manifest:
    wanted = model.spec.service
    metadata = owned_by(model) | {"labels": labels(model, wanted.labels), "annotations": wanted.annotations}
    ports = [
        {"name": "http", "port": 80, "protocol": "TCP", "targetPort": "http", "appProtocol": "http"},
        {"name": "grpc", "port": 7070, "protocol": "TCP", "targetPort": "grpc", "appProtocol": "kubernetes.io/h2c"},
    ]
    spec = {"type": wanted.type, "selector": selector(model), "ports": ports}
    return {**kinds.SERVICE.header, "metadata": without_empty(metadata), "spec": spec}


def url(model: InferenceModel) -> str:
    return f"http://{model.metadata.name}.{model.metadata.namespace}.svc"
