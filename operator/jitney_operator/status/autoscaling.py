"""Whether the replica count follows the load, and if not, why."""

from typing import Literal, NamedTuple

from jitney_operator.kinds import Key
from jitney_operator.manifests.autoscaler import is_autoscaled
from jitney_operator.objects import condition_of
from jitney_operator.observed import OLD_RUNTIME_REMEDY, Observed, Reading
from jitney_operator.settings import Site
from jitney_spec import InferenceModel


class Finding(NamedTuple):
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


def autoscaling(model: InferenceModel, observed: Observed, site: Site) -> Finding:
    scaling, reading = model.spec.scaling, observed.reading
    may_sleep = scaling.min_replicas == 0
    if model.spec.suspend and (may_sleep or is_autoscaled(model) or scaling.metric == "external"):
        return Finding("False", "Suspended", "Nothing is scaled while spec.suspend is true.")
    if may_sleep and observed.deployment and observed.replicas == 0:
        return Finding("True", "Sleeping", "The next request brings a replica back.")
    if may_sleep and reading and reading.has_old_runtime:
        return Finding("False", "NoMetrics", f"The runtime is too old to say when it is idle. {OLD_RUNTIME_REMEDY}")
    if scaling.metric == "external":
        return Finding("False", "External", "The count is left to your own autoscaler.")
    if rival := observed.rival_scaler:
        message = f"Someone else's HorizontalPodAutoscaler, {Key.of(rival).name}, sets the count. It is left alone."
        return Finding("False", "OtherAutoscaler", message)
    if is_autoscaled(model):
        return _between_the_bounds(model, observed, site)
    if not may_sleep:
        return Finding("False", "FixedReplicas", "To scale with load, set spec.scaling.maxReplicas above minReplicas.")
    if reading and reading.silent:
        return Finding("False", "NoMetrics", f"It cannot sleep: {reading.why_no_value(scaling.metric)}")
    return Finding("True", "FollowingLoad", f"One replica, until it has been idle for {scaling.scale_to_zero_after}.")


def _between_the_bounds(model: InferenceModel, observed: Observed, site: Site) -> Finding:
    scaling, reading = model.spec.scaling, observed.reading or Reading()
    if not site.scales_directly and (finding := _without_an_autoscaler(model, observed, site)):
        return finding
    if reading.needed is None:
        return Finding("False", "NoMetrics", f"The count stays where it is: {reading.why_no_value(scaling.metric)}")
    if not site.scales_directly and (finding := _autoscaler_is_blind(observed)):
        return finding

    if observed.replicas >= scaling.most_replicas < reading.needed:
        return Finding("True", "AtMaxReplicas", f"The load calls for more than maxReplicas, {scaling.most_replicas}.")
    notes = [
        f"{scaling.min_replicas} to {scaling.most_replicas} replicas,",
        f"aiming at a {scaling.metric} of {scaling.target_in_force:g} on each.",
    ]
    if site.scales_directly:
        notes.append("The operator sets the count, with no HorizontalPodAutoscaler.")
    if reading.silent:
        notes.append(f"{reading.silent} of {reading.asked} replicas do not answer, and count as busy.")
    return Finding("True", "FollowingLoad", " ".join(notes))


def _without_an_autoscaler(model: InferenceModel, observed: Observed, site: Site) -> Finding | None:
    if observed.rival_autoscalers:
        message = f"A HorizontalPodAutoscaler named {model.metadata.name} exists and is not this model's."
        return Finding("False", "NameTaken", f"{message} Delete it, or rename the model.")
    if site.metrics_rival:
        message = (
            f"{site.metrics_rival} serves custom.metrics.k8s.io, so jitney cannot, and the count stays where it is."
        )
        return Finding("False", "MetricsApiTaken", f"{message} Set the chart's autoscaling.mode to auto.")
    return None


def _autoscaler_is_blind(observed: Observed) -> Finding | None:
    active = condition_of(observed.autoscaler or {}, "ScalingActive")
    message = active.get("message", "")
    if active.get("status") == "True" or (active and observed.is_rolling_out):  # See scaling/surge.py.
        return None
    if not active or active.get("reason") == "ScalingDisabled" or Reading().why_no_value("") in message:
        return Finding("Unknown", "Starting", "The HorizontalPodAutoscaler has not read the metric yet.")
    return Finding("False", "NoMetrics", message)
