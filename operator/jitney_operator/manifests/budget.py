"""The PodDisruptionBudget, which makes a drain take a model's replicas one at a time."""

from jitney_operator import kinds
from jitney_operator.kinds import Manifest
from jitney_operator.manifests.metadata import labels, owned_by, selector
from jitney_spec import InferenceModel


def may_have_several(model: InferenceModel) -> bool:
    return model.spec.scaling.most_replicas > 1 or model.spec.scaling.metric == "external"


def budget(model: InferenceModel) -> Manifest:
    # Not minAvailable, which would block every drain while the model is down to one replica.
    spec = {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": selector(model)},
    }
    return {**kinds.BUDGET.header, "metadata": owned_by(model), "spec": spec}


def covers(model: InferenceModel, live: Manifest) -> bool:
    """Whether a budget selects the model's pods."""
    chosen, ours = live["spec"].get("selector"), labels(model, model.spec.pod.labels)
    if chosen is None:
        return False
    terms = chosen.get("matchExpressions", ())
    return chosen.get("matchLabels", {}).items() <= ours.items() and all(_meets(ours, term) for term in terms)


def _meets(pod_labels: dict[str, str], term: Manifest) -> bool:
    found = pod_labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in pod_labels
    return bool(found == (term["operator"] in ("In", "Exists")))
