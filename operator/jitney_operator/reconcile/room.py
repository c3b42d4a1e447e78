"""How many replicas a rollout may give up, to make room for their successors."""

from jitney_operator.objects import lacks_room
from jitney_operator.observed import Observed, ready
from jitney_spec import InferenceModel


def max_unavailable(model: InferenceModel, observed: Observed) -> int:
    """None while there is room for one more pod. Otherwise, what leaves all but one of today's replicas serving."""
    if observed.deployment is None or not observed.older_pods:
        return 0
    wanted, serving = observed.replicas, len(ready(observed.pods))
    fewest = 0 if model.spec.rollout.allow_downtime else 1
    granted = observed.deployment["spec"]["strategy"].get("rollingUpdate", {}).get("maxUnavailable")
    is_blocked = any(map(lacks_room, observed.newest_pods))
    # Worked out once: from what serves after a replica has gone, it would give up another, and then another.
    if isinstance(granted, int) and granted and (is_blocked or serving < wanted):
        return max(0, min(granted, wanted - fewest))
    return max(1, wanted - serving + 1) if is_blocked and min(serving, wanted) > fewest else 0
