"""A short cut through uvicorn for small, plain predictions.

For a quick model, most of a request's cost is ASGI's: a task, an event, a router and two sends. This takes the same
steps as `predictions.predict` without them, and writes the reply in one piece. Anything else, such as a query string,
a stream, a chunked, compressed or large body, `Expect`, pipelining or HTTP/1.0, goes to Starlette.
"""

from asyncio import TimerHandle
from collections.abc import Mapping
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from jitney.bodies.encode import Reply
from jitney.errors import ServingError
from jitney.protocols.call import CLIENT_CLOSED_REQUEST, Call
from jitney.protocols.http.errors import error_reply
from jitney.protocols.http.head import PlainHead, read_head
from jitney.protocols.rows import Rows, from_body
from jitney.scheduling.request import Request
from jitney.scheduling.service import Service

_MAX_HEAD_BYTES = 4096


class _Cycle:
    """Stands where uvicorn keeps its request cycle, so that its pipelining and draining work on this one too."""

    __slots__ = ("body", "call", "disconnected", "head", "keep_alive", "response_complete", "rows")
    response_started = False
    rows: Rows

    def __init__(self, call: Call, head: PlainHead, keep_alive: bool) -> None:
        self.call = call
        self.head = head
        self.keep_alive = keep_alive
        self.response_complete = False
        self.body = b""

    @property
    def message_event(self) -> "_Cycle":
        return self

    def set(self) -> None:
        """uvicorn signals a lost connection through this event, but here no task waits for it."""


class Shortcut(HttpToolsProtocol):
    cycle: Any

    def __init__(self, services: Mapping[bytes, Service], **arguments: Any) -> None:
        """`services` are keyed by their paths."""
        super().__init__(**arguments)
        self._services = services
        self._uvicorn_is_reading = False
        self._unread: _Cycle | None = None
        self._unanswered: _Cycle | None = None
        self._idle_timer: TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        start = 0 if self._unread else data.find(b"\r\n\r\n", 0, _MAX_HEAD_BYTES) + 4
        if cycle := self._unread or self._begin(data[:start]):
            end = start + cycle.head.body_bytes - len(cycle.body)
            cycle.body += data[start:end]
            self._unread = cycle if len(data) < end else None
            if not self._unread:
                self._submit(cycle)
            data = data[end:]
        if data:
            super().data_received(data)

    def on_message_begin(self) -> None:
        self._uvicorn_is_reading = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._uvicorn_is_reading = False
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._unanswered:
            self._unanswered.call.close(CLIENT_CLOSED_REQUEST)

    def _begin(self, raw_head: bytes) -> _Cycle | None:
        # uvicorn queues a pipelined request behind the one before it, and holds back a client that does not read.
        if self._uvicorn_is_reading or self.flow.write_paused or (self.cycle and not self.cycle.response_complete):
            return None
        head = read_head(raw_head)
        if (
            not (head and (service := self._services.get(head.target)) and service.signature)
            or service.signature.streams
        ):
            return None
        if self.timeout_keep_alive_task:
            self._unset_keepalive_if_required()
        self.cycle = self._unanswered = _Cycle(Call(service), head, head.keep_alive and monotonic() < self.deadline)
        return self._unanswered

    def _submit(self, cycle: _Cycle) -> None:
        headers = cycle.head.headers
        try:
            cycle.rows = from_body(cycle.call.admit(headers), headers, cycle.body, {})
        except ServingError as error:
            self._respond(cycle, error_reply(error))
        else:
            cycle.call.submit(cycle.rows, self._on_done)

    def _on_done(self, request: Request) -> None:
        cycle = self._unanswered
        assert cycle is not None
        try:
            reply = error_reply(request.error) if request.error else cycle.rows.as_reply(request.parts)
        except ServingError as error:
            reply = error_reply(error)
        self._respond(cycle, reply, has_company=request.batch_rows > request.rows)

    def _respond(self, cycle: _Cycle, reply: Reply, *, has_company: bool = False) -> None:
        status, headers, body = reply
        fields = [*self.server_state.default_headers, *headers, *cycle.call.timing()]
        if status not in (204, 304):
            fields.append((b"content-length", b"%d" % len(body)))
        head = STATUS_LINE[status] + b"\r\n".join(map(b": ".join, fields))
        if has_company:  # A batch's replies are all made and then all written, which keeps each loop in cache.
            self.loop.call_soon(self._write, cycle, head, body)
        else:
            self._write(cycle, head, body)
        self._unanswered = None
        cycle.call.close(status)

    def _write(self, cycle: _Cycle, head: bytes, body: bytes | memoryview) -> None:
        cycle.response_complete = True
        if self.transport.is_closing():
            return
        self.transport.write(head + (b"\r\n\r\n" if cycle.keep_alive else b"\r\nconnection: close\r\n\r\n") + body)
        if not cycle.keep_alive:
            self.transport.close()
        elif self.pipeline:
            self.on_response_complete()
        elif self._idle_timer is None:
            self._close_if_idle(None)

    def _close_if_idle(self, last_seen: object) -> None:
        """uvicorn sets and cancels a timer for every request. This looks at the connection once in a while."""
        if self.cycle is last_seen:
            self.transport.close()
        else:
            seen = self.cycle if self.cycle.response_complete else None
            self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle, seen)
