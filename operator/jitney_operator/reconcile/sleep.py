"""When a model gives up its pods, and when its Service leads to the activator.

The Service always leads somewhere: the activator is added a pass before the count goes to zero, and is taken out only
once Kubernetes has listed a pod in its place.
"""

from jitney_operator.manifests.activator_slice import ready_addresses
from jitney_operator.observed import Observed, ready
from jitney_spec import InferenceModel


def is_due_to_sleep(model: InferenceModel, observed: Observed) -> bool:
    scaling, reading = model.spec.scaling, observed.reading
    # In an open rollout the older version may be the only one that loads, and it would not come back.
    if scaling.min_replicas or reading is None or observed.older_pods:
        return False
    return reading.idle_s >= scaling.scale_to_zero_after.seconds


def needs_activator(model: InferenceModel, observed: Observed) -> bool:
    if model.spec.suspend:
        return False
    serving = {pod["status"].get("podIP") for pod in ready(observed.pods)} & ready_addresses(observed.pod_slices)
    return not serving or observed.replicas == 0 or is_due_to_sleep(model, observed)
