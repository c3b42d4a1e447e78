"""A short cut through uvicorn for small, plain predictions.

For a quick model, most of a request's cost is ASGI's: a task, an event, a router and two sends. This hands such a
request to the same `Prediction` that the Starlette route uses, and writes the reply in one piece. Anything else, such
as a query string, a chunked or large body, `Expect` or HTTP/1.0, goes to Starlette.
"""

from collections.abc import Mapping
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from jitney.bodies.encode import Reply
from jitney.protocols.prediction import Prediction
from jitney.scheduling.service import Service

_MAX_BODY_BYTES = 256 * 1024


class _Exchange:
    """Stands where uvicorn keeps its request cycle, so that its pipelining and draining work on this one too."""

    __slots__ = ("body", "disconnected", "keep_alive", "response_complete", "service")
    response_started = False

    def __init__(self, service: Service, keep_alive: bool) -> None:
        self.service = service
        self.keep_alive = keep_alive
        self.response_complete = False
        self.body = b""

    @property
    def message_event(self) -> "_Exchange":
        return self

    def set(self) -> None:
        """uvicorn signals a lost connection through this event, but here no task waits for it."""


class Shortcut(HttpToolsProtocol):
    cycle: Any

    def __init__(self, services: Mapping[bytes, Service], **arguments: Any) -> None:
        """`services` are keyed by their paths."""
        super().__init__(**arguments)
        self._services = services
        self._exchange: _Exchange | None = None
        self._prediction: Prediction | None = None

    def on_headers_complete(self) -> None:
        service = self._services.get(self.url)
        if service is None or not self._is_plain():
            super().on_headers_complete()
        else:
            keep_alive = self.parser.should_keep_alive() and monotonic() < self.deadline
            self.cycle = self._exchange = _Exchange(service, keep_alive)

    def on_body(self, body: bytes) -> None:
        if type(self.cycle) is _Exchange:
            self.cycle.body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if type(self.cycle) is _Exchange:
            self._prediction = Prediction(self.cycle.service, self._respond)
            self._prediction.start(self.headers, self.cycle.body)
        else:
            super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._prediction:
            self._prediction.cancel()

    def _is_plain(self) -> bool:
        parser = self.parser
        if parser.get_method() not in (b"POST", b"PUT") or parser.get_http_version() != "1.1":
            return False
        # uvicorn queues a pipelined request behind the one before it, and holds back a client that does not read.
        if (self.cycle and not self.cycle.response_complete) or self.flow.write_paused:
            return False
        for name, value in self.headers:
            if name == b"content-length":
                return int(value) <= _MAX_BODY_BYTES and not (self.expect_100_continue or parser.should_upgrade())
        return False

    def _respond(self, reply: Reply) -> None:
        status, headers, body = reply
        exchange = self._exchange
        assert exchange is not None
        exchange.response_complete, exchange.body, self._prediction = True, b"", None
        if self.transport.is_closing():
            return
        lines = [STATUS_LINE[status]]
        for name, value in (*self.server_state.default_headers, *headers):
            lines += (name, b": ", value, b"\r\n")
        if status not in (204, 304):
            lines.append(b"content-length: %d\r\n" % len(body))
        lines.append(b"\r\n" if exchange.keep_alive else b"connection: close\r\n\r\n")
        self.transport.write(b"".join((*lines, body)))
        if not exchange.keep_alive:
            self.transport.close()
        self.on_response_complete()
