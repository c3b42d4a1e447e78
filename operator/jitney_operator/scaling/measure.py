"""The one number that a model is scaled by, from what its replicas report. No clock, no I/O and no memory."""

import math
from collections.abc import Sequence
from itertools import accumulate, zip_longest

from jitney_spec.demand import STEP_S, Demand

TOLERANCE = 0.1
"""As in an HPA: a number this close to its target changes nothing."""

_HISTORIES = {"load": "load", "queueDepth": "queue_depth", "concurrency": "concurrency", "latency": "latency"}
_STEADY_STEPS = round(20 / STEP_S)
_BURST_STEPS = round(1.5 / STEP_S)
# Longer than an HPA's 15 s between looks, so that it sees whatever the operator acted on.
_HELD_STEPS = round(20 / STEP_S)
_NEEDED_STEPS = _HELD_STEPS + _BURST_STEPS + _STEADY_STEPS
_BURST_RATIO = 1.5
_FULL_RATIO = 1.4
"""At the default target, a replica that is this far above it is full."""
# Latency has no bound once a queue grows, and says little of how many replicas would clear it.
_MOST_LATENCY_RATIO = 3.0


def measure(reports: Sequence[Demand | None], metric: str, target: float) -> float | None:
    """The sum over the ready replicas, or for `latency` their mean. None if no replica gave the metric.

    One that did not answer counts as at least on target, so its silence never removes a replica.
    """
    known = [history for report in reports if report and (history := getattr(report, _HISTORIES[metric]))]
    if not known:
        return None
    known = [history[:_NEEDED_STEPS] for history in known]
    if metric == "latency":
        known = [[min(value, _MOST_LATENCY_RATIO * target) for value in history] for history in known]
    total = _held_peak(known, target)
    total += (len(reports) - len(known)) * max(total / len(known), target)
    return total / len(reports) if metric == "latency" else total


def replicas_for(value: float, metric: str, target: float, *, current: int, ready: int) -> int:
    """What an HPA would advise, before its bounds and its stabilisation."""
    needed = value / target * (ready if metric == "latency" else 1)
    return current if abs(needed - current) <= TOLERANCE * current else math.ceil(needed)


def _held_peak(histories: Sequence[Sequence[float]], target: float) -> float:
    """The highest recent level of their sum: a long mean, or during a burst a short one.

    Each moment is judged only by what preceded it, so a peak stays what it was for as long as it is held.
    """
    sums = [0.0, *accumulate(map(sum, zip_longest(*histories, fillvalue=0.0)))]
    sums += sums[-1:] * _NEEDED_STEPS  # Before the histories began, there was no work.
    peak = 0.0
    for age in range(_HELD_STEPS):
        began = age + _BURST_STEPS
        steady = (sums[age + _STEADY_STEPS] - sums[age]) / _STEADY_STEPS
        short = (sums[began] - sums[age]) / _BURST_STEPS
        before = (sums[began + _STEADY_STEPS] - sums[began]) / _STEADY_STEPS
        # By chance alone, a few replicas' short mean strays much further than that of many.
        is_sudden = short > _BURST_RATIO * before + target
        # A replica that leaves takes its history with it, so its work looks sudden to the others. It fits, though.
        is_burst = is_sudden and short > _FULL_RATIO * target * sum(len(history) > age for history in histories)
        peak = max(peak, steady, short if is_burst else 0.0)
    return peak
