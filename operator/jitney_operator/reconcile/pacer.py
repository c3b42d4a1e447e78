"""Watch the demand on models between passes, and ask for a pass as soon as it calls for a change.

The pass reads the demand again and does the writing, so nothing here can act on a stale picture.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from jitney_operator.gauges import Gauges
from jitney_operator.kinds import Key
from jitney_operator.manifests.autoscaler import is_autoscaled
from jitney_operator.manifests.metadata import key_of
from jitney_operator.observed import Observed, ready
from jitney_operator.reconcile.replicas import wanted_replicas
from jitney_operator.reconcile.sleep import is_due_to_sleep
from jitney_operator.scaling.reading import read
from jitney_operator.settings import Site
from jitney_operator.status.autoscaling import autoscaling
from jitney_spec import InferenceModel
from jitney_spec.demand import STEP_S


@dataclass
class Peak:
    """The highest of the counts that were noted lately."""

    _noted_at: dict[int, float] = field(default_factory=dict)

    def note(self, count: int, now: float, window_s: float) -> int:
        self._noted_at = {each: at for each, at in self._noted_at.items() if now - at < window_s} | {count: now}
        return max(self._noted_at)


class Pacer:
    def __init__(self, gauges: Gauges, site: Callable[[], Site], ask_for_pass: Callable[[Key], None]) -> None:
        self._gauges = gauges
        self._site = site
        self._ask_for_pass = ask_for_pass
        self._followed: dict[Key, tuple[InferenceModel, Observed]] = {}
        self._peaks: dict[Key, Peak] = {}

    async def with_reading(self, model: InferenceModel, observed: Observed) -> Observed:
        if not _is_paced(model, observed):
            return observed
        reading = await read(self._gauges, model, observed)
        key, now, window_s = key_of(model), time.monotonic(), self._site().scale_down_delay_s
        if key not in self._peaks:  # A new leader cannot know that the count was not needed a moment ago.
            self._peaks[key] = Peak({observed.replicas: now})
        needed = observed.replicas if reading.needed is None else reading.needed
        lately = self._peaks[key].note(min(needed, model.spec.scaling.most_replicas), now, window_s)
        return replace(observed, reading=replace(reading, needed_lately=lately))

    def follow(self, model: InferenceModel, observed: Observed) -> None:
        """Go on from what a pass saw."""
        if _is_paced(model, observed):
            self._followed[key_of(model)] = model, observed
        else:
            self.forget(key_of(model))

    def forget(self, key: Key) -> None:
        self._followed.pop(key, None)
        self._peaks.pop(key, None)

    async def run(self) -> None:
        looks: dict[Key, asyncio.Task[None]] = {}
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    await asyncio.sleep(STEP_S)
                    # A model whose replica is slow to answer delays no other.
                    looks = {key: look for key, look in looks.items() if not look.done()}
                    for key in self._followed.keys() - looks.keys():
                        looks[key] = tasks.create_task(self._look(*self._followed[key]))
        finally:
            self._followed.clear()
            self._peaks.clear()

    async def _look(self, model: InferenceModel, before: Observed) -> None:
        now, site = await self.with_reading(model, before), self._site()
        if (
            wanted_replicas(model, now, site) != now.replicas
            or is_due_to_sleep(model, now) != is_due_to_sleep(model, before)
            or autoscaling(model, now, site) != autoscaling(model, before, site)
        ):
            self._ask_for_pass(key_of(model))


def _is_paced(model: InferenceModel, observed: Observed) -> bool:
    may_change = is_autoscaled(model) or model.spec.scaling.min_replicas == 0
    return may_change and not model.spec.suspend and observed.replicas > 0 and bool(ready(observed.pods))
