"""Who decides the replica count, and what it should be."""

from jitney_operator.kinds import Manifest
from jitney_operator.manifests.autoscaler import is_autoscaled
from jitney_operator.objects import last_reported
from jitney_operator.observed import Observed
from jitney_operator.reconcile.sleep import is_due_to_sleep
from jitney_operator.settings import Site
from jitney_spec import InferenceModel

# A rise by this factor does not wait for the HPA's next look.
_BURST = 1.5


def wanted_replicas(model: InferenceModel, observed: Observed, site: Site) -> int:
    """Any count that an autoscaler could have chosen stands, so the two never fight."""
    scaling, current = model.spec.scaling, observed.replicas
    if model.spec.suspend:
        return 0
    if observed.deployment is None:
        return scaling.fewest_awake  # Even one that may sleep starts awake, so that a fault shows at once.
    if scaling.min_replicas == 0 and (
        current == 0 or (is_due_to_sleep(model, observed) and observed.activator_is_open)
    ):
        return 0
    if scaling.metric == "external":
        return current or (scaling.min_replicas if _was_suspended(model) else 0)
    if observed.rival_scaler:
        return current or scaling.min_replicas  # An HPA sleeps while its target is at zero.
    count = _following_the_metric(observed, site) if is_autoscaled(model) else current
    return min(max(count, scaling.fewest_awake), scaling.most_replicas)


def _following_the_metric(observed: Observed, site: Site) -> int:
    current, reading = observed.replicas, observed.reading
    if reading is None or reading.needed is None:
        return current
    if site.scales_directly:
        return max(reading.needed, min(reading.needed_lately, current))
    # The operator only raises, so without an HPA that works, nothing would lower the count again.
    has_autoscaler = observed.autoscaler is not None and not site.metrics_rival
    return reading.needed if has_autoscaler and reading.needed >= _BURST * current else current


def _was_suspended(model: InferenceModel) -> bool:
    """Tells our own zero from one that the user's autoscaler chose."""
    return last_reported(model, "Autoscaling").get("reason") == "Suspended"


def count_is_handed_over(deployment: Manifest | None) -> bool:
    """Whether the count was set through /scale. If not, an apply that left it out would reset it to 1."""
    managers = deployment["metadata"].get("managedFields", ()) if deployment else ()
    return any(manager.get("subresource") == "scale" for manager in managers)
