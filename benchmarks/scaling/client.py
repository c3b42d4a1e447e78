"""Open-loop traffic that takes refusals and streams in its stride, and reads `jitney_load` as it goes."""

import asyncio
import re
from collections.abc import Sequence
from time import perf_counter

from benchmarks import BenchmarkError

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_LOAD = re.compile(rb"^jitney_load\{.*\} (\S+)$", re.MULTILINE)
_LAST_CHUNK = b"\r\n0\r\n\r\n"

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Client:
    def __init__(self, port: int) -> None:
        self._port = port
        self._free: list[Connection] = []

    async def offer(self, requests: Sequence[bytes], arrivals_s: Sequence[float]) -> list[asyncio.Task[float]]:
        """Returns once the last has been sent. Each task gives the time from when its request was due to the reply's
        head, which a stream sends with its first part; or infinity for any status but 200."""
        started, tasks = perf_counter(), []
        for request, arrival_s in zip(requests, arrivals_s, strict=False):
            if (wait_s := started + arrival_s - perf_counter()) > 0:
                await asyncio.sleep(wait_s)
            tasks.append(asyncio.create_task(self._time(request, started + arrival_s)))
        return tasks

    async def load(self) -> float:
        _, _, body = await self._exchange(b"GET /metrics HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        if not (found := _LOAD.search(body)):
            raise BenchmarkError("the server's metrics have no jitney_load")
        return float(found[1])

    def close(self) -> None:
        while self._free:
            self._free.pop()[1].close()

    async def _time(self, request: bytes, due: float) -> float:
        answered, head, _ = await self._exchange(request)
        return answered - due if head.startswith(b"HTTP/1.1 200") else float("inf")

    async def _exchange(self, request: bytes) -> tuple[float, bytes, bytes]:
        while self._free and self._free[-1][0].at_eof():
            self._free.pop()[1].close()
        reader, writer = self._free.pop() if self._free else await asyncio.open_connection("127.0.0.1", self._port)
        try:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            answered, length = perf_counter(), _LENGTH.search(head)
            body = await (reader.readexactly(int(length[1])) if length else reader.readuntil(_LAST_CHUNK))
        except BaseException:
            writer.close()
            raise
        if b"\r\nconnection: close" in head.lower():
            writer.close()
        else:
            self._free.append((reader, writer))
        return answered, head, body
