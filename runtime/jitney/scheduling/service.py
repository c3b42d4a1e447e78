"""One model, as the protocols see it: a queue, the workers behind it, and whether it can take requests."""

import asyncio
from collections import deque
from collections.abc import Sequence
from time import monotonic

from jitney.errors import unavailable
from jitney.formats.interface import Placement
from jitney.formats.signature import Signature
from jitney.scheduling.dispatcher import Dispatcher
from jitney.telemetry.metrics import Levels, Metrics
from jitney.workers.pool import Pool
from jitney_spec import InferenceModel

_TICK_S = 0.1
_LOAD_WINDOW_S = 10.0


class Service:
    def __init__(self, resource: InferenceModel) -> None:
        self.name = resource.route_name
        self.uri = resource.spec.model.uri
        self.timeout_s = resource.spec.batching.timeout.seconds
        self.metrics = Metrics(resource.metadata.name, self._levels)
        self.dispatcher = Dispatcher(resource.spec, self.metrics.count_batch)
        self.signature: Signature | None = None
        """Set once the model has loaded."""
        self._pool = Pool(self.dispatcher)
        self._load_samples: deque[float] = deque(maxlen=round(_LOAD_WINDOW_S / _TICK_S))
        self._ticker: asyncio.Task[None] | None = None

    @property
    def ready(self) -> bool:
        return self.signature is not None and self._pool.healthy

    async def start(self, placements: Sequence[Placement]) -> None:
        self.signature = await self._pool.start(placements)
        self._ticker = asyncio.create_task(self._tick(len(placements)))

    async def stop(self) -> None:
        if self._ticker:
            self._ticker.cancel()
        await self._pool.stop()

    def loaded_signature(self) -> Signature:
        if self.signature is None:
            raise unavailable("the model is still loading; try again once /v2/health/ready answers 200")
        return self.signature

    def admit(self) -> Signature:
        """What the model takes. Raises if it cannot take a request now."""
        signature = self.signature or self.loaded_signature()
        if not (self._pool.healthy or self.dispatcher.workers):
            raise unavailable("the model failed to load again; see the server's log")
        self.dispatcher.admit()
        return signature

    async def _tick(self, workers: int) -> None:
        dispatcher = self.dispatcher
        while True:
            await asyncio.sleep(_TICK_S)
            dispatcher.kill_hung_workers(monotonic())
            waiting_batches = len(dispatcher.backlog) / dispatcher.estimates.limits.max_rows
            self._load_samples.append((dispatcher.busy_workers + waiting_batches) / workers)

    def _levels(self) -> Levels:
        return Levels(
            queue_depth=len(self.dispatcher.backlog),
            load=sum(self._load_samples) * _TICK_S / _LOAD_WINDOW_S,
            latency_target_s=self.dispatcher.estimates.limits.latency_target_s,
            worker_restarts=self._pool.restarts,
        )
