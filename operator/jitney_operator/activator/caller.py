"""One connection to a sleeping model, whatever it speaks."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from jitney_operator.manifests.activator_slice import Berth

CHUNK_BYTES = 16 * 1024
_LINGER_S = 2


class Link(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


@dataclass
class Caller:
    link: Link
    berth: Berth
    reach: Callable[[int], "asyncio.Task[Link]"]
    """Starts to wake the model. The task connects to that port of a pod, once one is ready."""
    is_admitted: bool = True
    """False if the activator is full."""
    waiting: int = 0
    """Its requests that are held."""
    is_joined: bool = False

    @property
    def too_late(self) -> str:
        name, timeout = self.berth.model.name, self.berth.wake_timeout
        return f"{name} did not wake within its wakeTimeout, {timeout}. `kubectl describe im {name}` says why."

    @property
    def too_many(self) -> str:
        return f"Too many requests are waiting for {self.berth.model.name} to wake. Try again shortly."

    async def read_unless(self, reaching: "asyncio.Task[Link] | None", timeout_s: float) -> bytes | None:
        """The caller's next bytes. None if a pod is reached, or the time is up, before any come."""
        reading = asyncio.create_task(self.link.reader.read(CHUNK_BYTES))
        try:
            await asyncio.wait(
                filter(None, (reading, reaching)), timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            reading.cancel()
        await asyncio.wait([reading])
        return None if reading.cancelled() else reading.result()

    async def join(self, pod: Link) -> None:
        """Pass bytes both ways, until either side closes."""
        self.waiting, self.is_joined = 0, True
        asking, answering = asyncio.create_task(_pump(self.link, pod)), asyncio.create_task(_pump(pod, self.link))
        try:
            await asyncio.wait([asking, answering], return_when=asyncio.FIRST_COMPLETED)
            # A pod may refuse a request before it has read all of it. That answer is still to be passed on.
            await asyncio.wait([answering], timeout=0 if self.link.reader.at_eof() else _LINGER_S)
        finally:
            asking.cancel()
            answering.cancel()
        await asyncio.wait([asking, answering])

    async def take_leave(self) -> None:
        """Closing with bytes unread would reset the connection, and the caller might lose our answer."""
        self.waiting = 0
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_S):
                self.link.writer.write_eof()
                while await self.link.reader.read(CHUNK_BYTES):
                    pass


async def _pump(source: Link, sink: Link) -> None:
    with suppress(OSError):
        while chunk := await source.reader.read(CHUNK_BYTES):
            sink.writer.write(chunk)
            await sink.writer.drain()
