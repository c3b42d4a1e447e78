"""What the queue has learned from its model's calls, and the limits that follow."""

import logging
import math
from collections.abc import Iterable

from jitney.scheduling.cost import CostModel
from jitney.scheduling.policy import Limits
from jitney.workers.messages import QUICK_S, ROUND_TRIP_S
from jitney_spec import Spec

log = logging.getLogger(__name__)

_LEAST_DEFAULT_TARGET_S = 0.1
_CALLS_TO_TRUST = 10
# Below this, passing work between threads costs more than the overlap saves.
_WORTH_OVERLAPPING_S = 0.002
# Learning from every call of a very quick model would be a large part of its cost, and there are plenty.
_QUICK_CALLS_PER_LESSON = 15


def default_target_s(lone_s: float) -> float:
    return max(10 * lone_s, _LEAST_DEFAULT_TARGET_S)


class Estimates:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.model = CostModel()
        self._wanted_target_s = spec.latency_target.seconds if spec.latency_target else None
        self.limits = Limits(
            spec.batching.max_batch_size,
            spec.batching.max_delay.seconds,
            self._wanted_target_s or _LEAST_DEFAULT_TARGET_S,
        )
        self.calls = 0
        self.expected_s = 0.0
        """What the cost model made of all those calls."""
        self.most_rows = 0
        """In any batch that has been timed."""
        self.usual_rows = 1
        """In one request."""
        self.usual_size = 1.0
        self._prepare_row_s = 0.0
        self._warned = False

    def probed(self, timings: Iterable[tuple[int, int, float]]) -> None:
        """A new worker's trial batches: each one's rows, size and seconds, with the most usual size first."""
        for rows, size, seconds in timings:
            if not self.most_rows:
                self.usual_size = size
            self._learn(rows, size, seconds)

    def succeeded(self, rows: int, size: int, model_s: float, prepare_s: float) -> None:
        self.calls += 1
        self.expected_s += self.model.cost.seconds(rows, size) if self.most_rows else model_s
        if model_s < QUICK_S and self.calls > _CALLS_TO_TRUST and self.calls % _QUICK_CALLS_PER_LESSON:
            return
        step = max(1 / self.calls, 0.02)
        self.usual_size *= (size / self.usual_size) ** step
        self._prepare_row_s += (prepare_s / rows - self._prepare_row_s) * max(step, 0.2)
        self._learn(rows, size, model_s)

    def ran_out_of_memory(self, rows: int, size: int) -> None:
        """Halve the limit. If one row fails alone, though, it was that request and not the size of its batches."""
        self.limits.max_volume = math.inf if rows == 1 else min(self.limits.max_volume, math.ceil(rows / 2) * size)

    def rows_that_fit(self, size: int) -> int:
        return max(1, int(min(self.limits.max_rows, self.limits.max_volume / size)))

    def ask_after_s(self, rows: int, size: int) -> float | None:
        """When, during such a batch, to choose the next: as late as leaves time to prepare it, so that it is full."""
        call_s = self.model.cost.seconds(rows, size)
        if call_s < _WORTH_OVERLAPPING_S:
            return None
        return max(0.0, call_s - 1.25 * rows * self._prepare_row_s - ROUND_TRIP_S)

    def _learn(self, rows: int, size: int, seconds: float) -> None:
        self.model.observe(rows, size, seconds)
        self.most_rows = max(self.most_rows, rows)
        self.limits.latency_target_s = self._latency_target_s()

    def _latency_target_s(self) -> float:
        lone_s = self.model.cost.seconds(self.usual_rows, self.usual_size)
        wanted_s = self._wanted_target_s
        if wanted_s and (lone_s <= wanted_s or self.calls < _CALLS_TO_TRUST):
            return wanted_s
        if wanted_s and not self._warned:
            self._warned = True
            log.warning(
                "One request alone takes %.3g s, so a latencyTarget of %.3g s cannot be met, and the default is used.",
                *(lone_s, wanted_s),
            )
        return default_target_s(lone_s)
