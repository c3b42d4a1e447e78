"""Whether the replica count follows the load, and if not, why."""

from typing import Literal, NamedTuple

from jitney_operator.kinds import Key
from jitney_operator.manifests.autoscaler import is_aimed_at, is_autoscaled
from jitney_operator.objects import condition_of
from jitney_operator.observed import Observed
from jitney_spec import InferenceModel


class Finding(NamedTuple):
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


def autoscaling(model: InferenceModel, observed: Observed, metrics_rival: str | None) -> Finding:
    scaling = model.spec.scaling
    for rival in observed.rival_autoscalers:
        if is_aimed_at(model, rival):
            message = f"Someone else's HorizontalPodAutoscaler, {Key.of(rival).name}, sets the count. It is left alone."
            return Finding("False", "OtherAutoscaler", message)
    if not is_autoscaled(model):
        return Finding("False", "FixedReplicas", "To scale with load, set spec.scaling.maxReplicas above minReplicas.")
    if observed.rival_autoscalers:
        message = f"A HorizontalPodAutoscaler named {model.metadata.name} exists and is not this model's."
        return Finding("False", "NameTaken", f"{message} Delete it, or rename the model.")
    if model.spec.suspend:
        return Finding("False", "Suspended", "Nothing is scaled while spec.suspend is true.")
    if metrics_rival:
        message = f"{metrics_rival} serves custom.metrics.k8s.io, so jitney cannot, and the count stays where it is."
        return Finding("False", "MetricsApiTaken", message)

    active = condition_of(observed.autoscaler or {}, "ScalingActive")
    if not active:
        return Finding("Unknown", "Starting", "The HorizontalPodAutoscaler has not read the load yet.")
    if active["status"] != "True":
        return Finding("False", "NoMetrics", active.get("message", ""))
    if condition_of(observed.autoscaler or {}, "ScalingLimited").get("reason") == "TooManyReplicas":
        return Finding("True", "AtMaxReplicas", f"The load calls for more than maxReplicas, {scaling.most_replicas}.")
    bounds = f"{scaling.min_replicas} to {scaling.most_replicas} replicas"
    return Finding("True", "FollowingLoad", f"{bounds}, aiming at a load of {scaling.target_in_force:g} on each.")
