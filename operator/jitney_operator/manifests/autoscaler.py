"""The HorizontalPodAutoscaler, which reads the model's load from the operator."""

from jitney_operator import kinds
from jitney_operator.kinds import Manifest
from jitney_operator.manifests.metadata import owned_by
from jitney_spec import InferenceModel

LOAD_METRIC = "jitney_load"


def is_autoscaled(model: InferenceModel) -> bool:
    return model.spec.scaling.most_replicas > model.spec.scaling.min_replicas


def autoscaler(model: InferenceModel) -> Manifest:
    scaling = model.spec.scaling
    # The metric is the sum over replicas, so an AverageValue target asks for sum / target of them.
    metric = {
        "describedObject": {**kinds.MODEL.header, "name": model.metadata.name},
        "metric": {"name": LOAD_METRIC},
        "target": {"type": "AverageValue", "averageValue": quantity(scaling.target_in_force)},
    }
    spec = {
        "scaleTargetRef": {**kinds.DEPLOYMENT.header, "name": model.metadata.name},
        "minReplicas": scaling.min_replicas,
        "maxReplicas": scaling.most_replicas,
        "metrics": [{"type": "Object", "object": metric}],
    }
    return {**kinds.AUTOSCALER.header, "metadata": owned_by(model), "spec": spec}


def is_aimed_at(model: InferenceModel, live: Manifest) -> bool:
    target = live["spec"]["scaleTargetRef"]
    return (target["kind"], target["name"]) == (kinds.DEPLOYMENT.name, model.metadata.name)


def quantity(value: float) -> str:
    return f"{round(value * 1000)}m"
