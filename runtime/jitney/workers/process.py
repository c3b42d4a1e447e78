"""The front's handle on one worker process."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from jitney.errors import StartupError
from jitney.formats.interface import Placement
from jitney.formats.signature import Signature
from jitney.workers import cpus
from jitney.workers.channel import Channel, socket_pair
from jitney.workers.messages import Batch, CannotLoad, Grant, Loaded, Report

_EXIT_GRACE_S = 3.0
_DEFAULT_ENVIRONMENT = {
    # OpenMP's threads would spin for milliseconds. On a busy machine they then take the core of the one they wait for.
    "GOMP_SPINCOUNT": "40000",
    # glibc would hand each large activation back to the kernel, and fault its pages in again for the next batch.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "ORT_DISABLE_TELEMETRY": "1",
}


class Worker:
    def __init__(self, process: asyncio.subprocess.Process, orders: Channel, reports: Channel) -> None:
        self.on_report: Callable[[Report], None]
        self._process = process
        self._orders = orders
        self._reports = reports
        self._loop = asyncio.get_running_loop()
        self._load_outcome: asyncio.Future[Loaded | CannotLoad | None] = self._loop.create_future()
        self._killed_because: str | None = None
        self._loop.add_reader(reports.socket, self._read)

    @classmethod
    async def spawn(cls, placement: Placement) -> Self:
        (orders, their_orders), (reports, their_reports) = socket_pair(), socket_pair()
        with their_orders, their_reports:
            descriptors = [their_orders.fileno(), their_reports.fileno()]
            process = await asyncio.create_subprocess_exec(
                *(placement.python, "-P", "-u", "-m", "jitney.workers.main", *map(str, descriptors)),
                pass_fds=descriptors,
                env=_environment(placement),
                start_new_session=True,  # Ctrl-C is for the front, and one signal to the group ends all of this.
            )
        reports.setblocking(False)
        worker = cls(process, Channel(orders), Channel(reports))
        worker.send(placement)
        return worker

    @property
    def pid(self) -> int:
        return self._process.pid

    async def loaded(self) -> Signature:
        match await self._load_outcome:
            case Loaded(signature):
                return signature
            case CannotLoad(message):
                raise StartupError(message)
            case _:
                raise StartupError(f"the model failed to load: its worker {await self.exited()}.")

    def send(self, order: Placement | Batch) -> None:
        try:
            self._orders.send(order)
        except OSError as error:
            # If it has just died, `exited` is about to say so.
            if not isinstance(error, ConnectionError) and self._orders.socket.fileno() >= 0:
                raise

    def grant(self, grant: Grant) -> None:
        try:
            self._reports.send(grant)
        except BlockingIOError:
            self.kill(because="was stopped, since it no longer read its messages")
        except OSError:
            pass  # It has died.

    def kill(self, because: str | None = None) -> None:
        self._killed_because = self._killed_because or because
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    async def exited(self) -> str:
        """Wait for the process to end, and say how it did."""
        code = await self._process.wait()
        if self._killed_because:
            return self._killed_because
        if code == -signal.SIGKILL:
            return "was killed, most likely for running out of memory; give it more, or lower batching.maxBatchSize"
        return f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"

    async def stop(self) -> None:
        """Close the socket, which ends an idle worker in good order. Whatever is left after that is killed."""
        self._close()
        try:
            if self._load_outcome.done() and not self._load_outcome.cancelled():
                await asyncio.wait_for(self._process.wait(), _EXIT_GRACE_S)
        except TimeoutError:
            pass
        finally:
            self.kill()
        await self._process.wait()

    def _read(self) -> None:
        try:
            messages = self._reports.read()
        except EOFError:
            messages = []
            self._close()
            if not self._load_outcome.done():
                self._load_outcome.set_result(None)
        for message in messages:
            if self._load_outcome.done():
                self.on_report(message)
            else:
                self._load_outcome.set_result(message)

    def _close(self) -> None:
        if self._reports.socket.fileno() >= 0:
            self._loop.remove_reader(self._reports.socket)
            self._reports.socket.close()
            self._orders.socket.close()


def _environment(placement: Placement) -> dict[str, str]:
    defaults = cpus.environment(placement.threads) | _DEFAULT_ENVIRONMENT
    return defaults | os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if placement.hides_gpus else {})
