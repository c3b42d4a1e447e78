"""A short cut through uvicorn for small, plain predictions.

For a quick model, most of a request's cost is ASGI's: a task, an event, a router and two sends. This takes the same
steps as `predictions.predict` without them, and writes the reply in one piece. Anything else, such as a query string,
a stream, a chunked, compressed or large body, `Expect` or HTTP/1.0, goes to Starlette.
"""

from collections.abc import Mapping
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from jitney.bodies.encode import Reply
from jitney.errors import ServingError
from jitney.protocols.call import CLIENT_CLOSED_REQUEST, Call
from jitney.protocols.http.errors import error_reply
from jitney.protocols.rows import Rows, from_body
from jitney.scheduling.request import Request
from jitney.scheduling.service import Service

_MAX_BODY_BYTES = 256 * 1024
_UNUSUAL = frozenset((b"content-encoding", b"expect", b"upgrade"))


class _Cycle:
    """Stands where uvicorn keeps its request cycle, so that its pipelining and draining work on this one too."""

    __slots__ = ("body", "call", "disconnected", "headers", "keep_alive", "response_complete", "rows")
    response_started = False
    rows: Rows

    def __init__(self, call: Call, headers: Mapping[bytes, bytes], keep_alive: bool) -> None:
        self.call = call
        self.headers = headers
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
        self._unanswered: _Cycle | None = None

    def on_headers_complete(self) -> None:
        service, headers = self._services.get(self.url), dict(self.headers)
        if service and service.signature and not service.signature.streams and self._is_plain(headers):
            keep_alive = self.parser.should_keep_alive() and monotonic() < self.deadline
            self.cycle = self._unanswered = _Cycle(Call(service), headers, keep_alive)
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if type(self.cycle) is _Cycle:
            self.cycle.body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if type(cycle := self.cycle) is not _Cycle:
            super().on_message_complete()
            return
        self._unset_keepalive_if_required()  # A refusal earlier in the same read has set it.
        try:
            cycle.rows = from_body(cycle.call.admit(cycle.headers), cycle.headers, cycle.body, {})
        except ServingError as error:
            self._respond(cycle, error_reply(error))
        else:
            cycle.call.submit(cycle.rows, self._on_done)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._unanswered:
            self._unanswered.call.close(CLIENT_CLOSED_REQUEST)

    def _is_plain(self, headers: Mapping[bytes, bytes]) -> bool:
        parser = self.parser
        if parser.get_method() not in (b"POST", b"PUT") or parser.get_http_version() != "1.1":
            return False
        # uvicorn queues a pipelined request behind the one before it, and holds back a client that does not read.
        if (self.cycle and not self.cycle.response_complete) or self.flow.write_paused:
            return False
        length = headers.get(b"content-length")
        return length is not None and int(length) <= _MAX_BODY_BYTES and _UNUSUAL.isdisjoint(headers)

    def _on_done(self, request: Request) -> None:
        cycle = self._unanswered
        assert cycle is not None
        try:
            reply = error_reply(request.error) if request.error else cycle.rows.as_reply(request.parts)
        except ServingError as error:
            reply = error_reply(error)
        self._respond(cycle, reply)

    def _respond(self, cycle: _Cycle, reply: Reply) -> None:
        status, headers, body = reply
        cycle.response_complete, self._unanswered = True, None
        lines = [STATUS_LINE[status]]
        for name, value in (*self.server_state.default_headers, *headers, *cycle.call.timing()):
            lines += (name, b": ", value, b"\r\n")
        if status not in (204, 304):
            lines.append(b"content-length: %d\r\n" % len(body))
        lines.append(b"\r\n" if cycle.keep_alive else b"connection: close\r\n\r\n")
        if not self.transport.is_closing():
            self.transport.write(b"".join((*lines, body)))
        if not cycle.keep_alive:
            self.transport.close()
        cycle.call.close(status)
        self.on_response_complete()
