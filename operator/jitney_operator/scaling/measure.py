"""The one number that a model is scaled by, from what its replicas report. No clock, no I/O and no memory."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from statistics import fmean

from jitney_spec.demand import STEP_S, Demand

TOLERANCE = 0.1
"""As in an HPA: a number this close to its target changes nothing."""

_HISTORIES = {"load": "load", "queueDepth": "queue_depth", "concurrency": "concurrency", "latency": "latency"}
_STEADY_STEPS = round(10 / STEP_S)
_BURST_STEPS = round(1 / STEP_S)
# Longer than an HPA's 15 s between looks, so that it sees whatever the operator acted on.
_HELD_STEPS = round(20 / STEP_S)
_BURST_RATIO = 2.0


def measure(reports: Sequence[Demand | None], metric: str, target: float) -> float | None:
    """The sum over the ready replicas, or for `latency` their mean. None if no replica gave the metric.

    One that did not answer counts as at least on target, so its silence never removes a replica.
    """
    known = [history for report in reports if report and (history := getattr(report, _HISTORIES[metric]))]
    if not known:
        return None
    totals = [sum(values) for values in zip_longest(*known, fillvalue=0.0)]
    total = _held_peak(totals, _STEADY_STEPS)
    if (burst := _held_peak(totals, _BURST_STEPS)) > _BURST_RATIO * max(total, target):
        total = burst
    total += (len(reports) - len(known)) * max(total / len(known), target)
    return total / len(reports) if metric == "latency" else total


def replicas_for(value: float, metric: str, target: float, *, current: int, ready: int) -> int:
    """What an HPA would advise, before its bounds and its stabilisation."""
    needed = value / target * (ready if metric == "latency" else 1)
    return current if abs(needed - current) <= TOLERANCE * current else math.ceil(needed)


def _held_peak(totals: Sequence[float], steps: int) -> float:
    return max(fmean(totals[age : age + steps]) for age in range(max(1, min(_HELD_STEPS, len(totals) - steps + 1))))
