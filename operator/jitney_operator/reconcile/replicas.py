"""Who decides the replica count, and what it should be."""

from jitney_operator.kinds import Manifest
from jitney_operator.manifests.autoscaler import is_aimed_at
from jitney_operator.observed import Observed
from jitney_spec import InferenceModel


def wanted_replicas(model: InferenceModel, observed: Observed) -> int:
    """Any count that an autoscaler could have chosen stands, so the two never fight."""
    scaling = model.spec.scaling
    if model.spec.suspend:
        return 0
    if any(is_aimed_at(model, rival) for rival in observed.rival_autoscalers):
        return observed.replicas or scaling.min_replicas  # An HPA sleeps while its target is at zero.
    return min(max(observed.replicas, scaling.min_replicas), scaling.most_replicas)


def count_is_handed_over(deployment: Manifest | None) -> bool:
    """Whether the count was set through /scale. If not, an apply that left it out would reset it to 1."""
    managers = deployment["metadata"].get("managedFields", ()) if deployment else ()
    return any(manager.get("subresource") == "scale" for manager in managers)
