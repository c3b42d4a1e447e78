"""Keep an HPA from taking a rollout's extra pod for a replica that is needed.

Near its target, an HPA advises the number of pods that it sees, and in a rollout that is one too many. The rollout
then surges above the new count, and so on upwards.
"""

import math

from jitney_operator.scaling.measure import TOLERANCE, replicas_for

# Clear of the tolerance's edge, whatever rounding a quantity meets.
_MARGIN = 0.01


def despite_surge(value: float, metric: str, target: float, replicas: int) -> float | None:
    """`value`, adjusted if the extra pod alone would make an HPA move the count. None if no value holds it."""
    plain = replicas_for(value, metric, target, current=replicas, ready=replicas)
    surging = replicas_for(value, metric, target, current=replicas + 1, ready=replicas + 1)
    if plain > replicas or surging == replicas or max(plain, surging) < replicas:
        return value
    if metric == "latency":
        return target  # On a Value target, an HPA within its tolerance keeps the count that it set.
    pods_worth = min(replicas, (replicas + 1) * (1 - TOLERANCE)) * (1 - _MARGIN)
    return pods_worth * target if math.ceil(pods_worth) == replicas else None
