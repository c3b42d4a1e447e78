"""Keep one loaded worker running for each placement."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Protocol

from jitney.errors import StartupError
from jitney.formats.interface import Placement
from jitney.formats.signature import Signature
from jitney.workers.process import Worker

log = logging.getLogger(__name__)

_LONGEST_PAUSE_S = 30.0


class Listener(Protocol):
    def worker_joined(self, worker: Worker) -> None: ...
    def worker_left(self, worker: Worker, cause: str) -> None: ...
    def reload_failed(self) -> None: ...


class Pool:
    def __init__(self, listener: Listener) -> None:
        self.restarts = 0
        self._listener = listener
        self._keepers: list[asyncio.Task[None]] = []
        self._failing: set[int] = set()

    @property
    def healthy(self) -> bool:
        """False from a failed reload until one succeeds. A reload that is merely under way does not count."""
        return not self._failing

    async def start(self, placements: Sequence[Placement]) -> Signature:
        """Returns once every worker has loaded, and raises `StartupError` as soon as one cannot."""
        loads: list[asyncio.Future[Signature]] = []
        for slot, placement in enumerate(placements):
            loads.append(asyncio.get_running_loop().create_future())
            self._keepers.append(asyncio.create_task(self._keep(slot, placement, loads[slot])))
        return (await asyncio.gather(*loads))[0]

    async def stop(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    async def _keep(self, slot: int, placement: Placement, first_load: asyncio.Future[Signature]) -> None:
        pause_s = 0.0
        while True:
            try:
                await self._run(slot, placement, first_load)
            except (StartupError, OSError) as error:
                if not first_load.done():
                    return first_load.set_exception(StartupError(error))
                log.error("A worker cannot be replaced: %s", error)
                self._failing.add(slot)
                self._listener.reload_failed()
                pause_s = min(2 * pause_s or 1.0, _LONGEST_PAUSE_S)
            else:
                pause_s = 0.0  # It loaded, and requests are waiting for the next.
            await asyncio.sleep(pause_s)
            self.restarts += 1

    async def _run(self, slot: int, placement: Placement, first_load: asyncio.Future[Signature]) -> None:
        worker = await Worker.spawn(placement)
        try:
            signature = await worker.loaded()
            self._failing.discard(slot)
            self._listener.worker_joined(worker)
            if not first_load.done():
                first_load.set_result(signature)
            cause = await worker.exited()
            log.error("Worker %d %s. Starting another.", worker.pid, cause)
        finally:
            await worker.stop()
        self._listener.worker_left(worker, cause)
