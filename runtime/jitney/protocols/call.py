"""One request's way through its model's queue, whichever protocol brought it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from http import HTTPStatus
from time import monotonic
from typing import Any

from jitney.bodies.encode import Headers
from jitney.errors import ServingError, bad_input
from jitney.formats.signature import Signature
from jitney.protocols.rows import Rows
from jitney.scheduling.request import Request
from jitney.scheduling.service import Service
from jitney.scheduling.split import Split
from jitney.scheduling.streams import Stream
from jitney_spec import Duration

CLIENT_CLOSED_REQUEST = 499
NEVER_QUEUED: Headers = ((b"server-timing", b"queue;dur=0, model;dur=0"), (b"jitney-batch-size", b"0"))


class Call:
    """`admit` it; then `submit` it, await its `answers` or read its `parts`; and whatever happens, `close` it once."""

    __slots__ = ("_arrived", "_request", "_split", "_stream", "priority", "service", "timeout_s")

    def __init__(self, service: Service) -> None:
        self.service = service
        self.timeout_s = service.timeout_s
        self.priority = 0
        self._arrived = monotonic()
        self._request: Request | None = None
        self._split: Split | None = None
        self._stream: Stream | None = None

    def admit(self, headers: Mapping[bytes, bytes]) -> Signature:
        """What the model takes. Raises if it cannot take a request now."""
        if b"jitney-timeout" in headers:
            self.timeout_s = min(self.timeout_s, _timeout_s(headers[b"jitney-timeout"]))
        if b"jitney-priority" in headers:
            self.priority = _priority(headers[b"jitney-priority"])
        return self.service.admit()

    def submit(self, rows: Rows, on_done: Callable[[Request], None]) -> None:
        """`on_done` may be called before this returns, and is not called after `close`."""
        if rows.splits:
            self._split = Split(self._enter(rows, None, on_done), rows.payload, self.service.dispatcher)
            self._split.start()
        else:
            self.service.dispatcher.submit(self._enter(rows, rows.payload(0, rows.count), on_done))

    async def answers(self, rows: Rows) -> list[Any]:
        if not self.service.loaded_signature().predicts:
            raise ServingError(HTTPStatus.NOT_IMPLEMENTED, "the model only streams; use a streaming call")
        done = asyncio.Event()
        self.submit(rows, lambda _: done.set())
        await done.wait()
        assert self._request is not None
        if self._request.error:
            raise self._request.error
        return self._request.parts

    async def parts(self, rows: Rows) -> AsyncIterator[list[Any]]:
        """The answers that make up each part. A model that does not stream has one part."""
        if not self.service.loaded_signature().streams:
            yield await self.answers(rows)
            return
        dispatcher = self.service.dispatcher
        request = self._enter(rows, rows.payload(0, rows.count), lambda _: None)
        self._stream = dispatcher.streams.open(request)
        dispatcher.submit(request)
        async for part in self._stream:
            yield [part]

    def timing(self) -> Headers:
        if (request := self._request) is None:
            return NEVER_QUEUED
        durations = self._queue_s(request) * 1e3, request.model_s * 1e3
        return (
            (b"server-timing", b"queue;dur=%.3f, model;dur=%.3f" % durations),
            (b"jitney-batch-size", b"%d" % request.batch_rows),
        )

    def close(self, status: int) -> None:
        """Count it. Whatever has not run yet never will."""
        request, metrics, dispatcher = self._request, self.service.metrics, self.service.dispatcher
        if request is None:
            metrics.count_request(status, 0, monotonic() - self._arrived, None)
            return
        if self._split:
            self._split.cancel()
        elif self._stream:
            dispatcher.streams.close(self._stream)
        else:
            dispatcher.backlog.drop(request)
        self._request = self._split = self._stream = None  # Or a cycle through `on_done` would keep the body.
        metrics.in_flight -= 1
        answered = request.started and request.error is None and status != CLIENT_CLOSED_REQUEST
        metrics.count_request(
            status, request.rows if answered else 0, monotonic() - self._arrived, self._queue_s(request)
        )

    def _enter(self, rows: Rows, payload: Any, on_done: Callable[[Request], None]) -> Request:
        self.service.metrics.in_flight += 1
        deadline = self._arrived + self.timeout_s
        self._request = Request(
            payload, rows.count, rows.size, self._arrived, deadline, on_done, self.priority, rows.kind
        )
        return self._request

    def _queue_s(self, request: Request) -> float:
        return (request.started or monotonic()) - self._arrived


def _timeout_s(header: bytes) -> float:
    try:
        return Duration(header.decode("latin-1")).seconds
    except ValueError as error:
        raise bad_input(f"Jitney-Timeout {error}") from None


def _priority(header: bytes) -> int:
    try:
        return int(header)
    except ValueError:
        raise bad_input("Jitney-Priority must be a whole number, such as 1 or -1; higher goes first") from None
