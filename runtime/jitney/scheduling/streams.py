"""Requests that are answered in parts. A worker sends only a few parts ahead of their reader, so memory is bounded."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Any, Self

from jitney.errors import ServingError, unavailable
from jitney.scheduling.backlog import Backlog
from jitney.scheduling.request import Request
from jitney.workers.messages import END, PART, STREAM_WINDOW, Grant
from jitney.workers.process import Worker

STREAM = "stream"
"""The `kind` of a stream's request."""


class Stream:
    """An async iterator over one request's parts. Its timeout starts again whenever a part comes or is read."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.worker: Worker | None = None
        self.progressed = request.arrived
        self.credit = STREAM_WINDOW
        self._timeout_s = request.deadline - request.arrived
        self._unread: deque[Any] = deque()
        self._read_since_grant = 0
        self._ended = self._heard = self._stopped = False
        self._changed = asyncio.Event()
        request.on_done = self._end

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while not self._unread:
            if self._ended:
                raise self.request.error or StopAsyncIteration
            self._changed.clear()
            await self._changed.wait()
        self.request.deadline = monotonic() + self._timeout_s
        self._read_since_grant += 1
        if self._read_since_grant == STREAM_WINDOW // 2 and not self._ended:
            if not self.credit:  # Until now it was waiting for us.
                self.progressed = monotonic()
            self.credit += self._read_since_grant
            self._grant(self._read_since_grant)
            self._read_since_grant = 0
        return self._unread.popleft()

    def deliver(self, part: Any) -> None:
        self.progressed = monotonic()
        self.request.deadline = self.progressed + self._timeout_s
        self.credit -= 1
        self._heard = True
        if self._ended:
            self.stop()
        else:
            self._unread.append(part)
            self._changed.set()

    def stop(self) -> None:
        """A word to the worker could overtake the request itself, so it waits for the first part."""
        self._ended = True
        self._changed.set()
        if self._heard and not self._stopped:
            self._stopped = True
            self._grant(None)

    def _end(self, _: Request) -> None:
        self.stop()

    def _grant(self, parts: int | None) -> None:
        if self.worker:
            self.worker.grant(Grant(self.request.id, parts))


class Streams:
    """A stream counts as open until its worker has let go of it."""

    def __init__(self, backlog: Backlog, most: int) -> None:
        self._backlog = backlog
        self._most = most
        self._open: dict[int, Stream] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def open(self, request: Request) -> Stream:
        if len(self._open) >= self._most:
            raise unavailable(f"{self._most} streams are open; try again, or raise batching.maxStreams")
        request.kind = STREAM
        stream = self._open[request.id] = Stream(request)
        return stream

    def close(self, stream: Stream) -> None:
        self._backlog.drop(stream.request)
        stream.stop()
        if stream.worker is None:
            self._open.pop(stream.request.id, None)

    def started(self, requests: Iterable[Request], worker: Worker, now: float) -> None:
        for request in requests:
            stream = self._open[request.id]
            stream.worker, stream.progressed, request.started, request.batch_rows = worker, now, now, 1

    def on_event(self, request_id: int, kind: int, value: Any) -> None:
        if (stream := self._open.get(request_id)) is None:
            return
        if kind == PART:
            stream.request.model_s = monotonic() - (stream.request.started or 0)
            stream.deliver(value)
        else:
            self._let_go(stream, None if kind == END else value)

    def worker_left(self, worker: Worker, error: ServingError) -> None:
        for stream in self.held_by(worker):
            self._let_go(stream, error)

    def held_by(self, worker: Worker) -> list[Stream]:
        return [stream for stream in self._open.values() if stream.worker is worker]

    def silent_since(self, worker: Worker) -> Iterator[float]:
        """For each stream that owes a part."""
        return (stream.progressed for stream in self.held_by(worker) if stream.credit)

    def _let_go(self, stream: Stream, error: ServingError | None) -> None:
        del self._open[stream.request.id]
        stream.worker = None
        self._backlog.finish(stream.request, error)
