"""uvicorn's connection, with limits on a client that sends too slowly, sends too long a head, or stops reading.

uvicorn sets and cancels a timer for every request. This looks at the connection once in a while.
"""

import asyncio
from http import HTTPStatus
from typing import Any, NamedTuple

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from jitney.errors import ServingError
from jitney.protocols.http.errors import error_reply

_LOOK_EVERY_S = 10
_LEAST_BYTES_PER_S = 1000
_MOST_HEAD_BYTES = 1024 * 1024


class _Sight(NamedTuple):
    cycle: object
    is_reading: bool
    received_bytes: int
    unsent_bytes: int


class Connection(HttpToolsProtocol):
    cycle: Any

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.is_parsing = False
        """Whether uvicorn has read a part of a request."""
        self.received_bytes = 0
        self._head_began_at: int | None = None
        self._still_s = 0
        self._timer: asyncio.TimerHandle

    @property
    def is_reading(self) -> bool:
        return self.is_parsing

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(_LOOK_EVERY_S, self._look, _Sight(None, False, 0, 0))

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()

    def parse(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_began_at is not None and self.received_bytes - self._head_began_at > _MOST_HEAD_BYTES:
            message = f"the headers are larger than {_MOST_HEAD_BYTES >> 20} MiB; send data in the body"
            self._refuse(ServingError(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, message))

    def on_message_begin(self) -> None:
        self.is_parsing, self._head_began_at = True, self.received_bytes
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_began_at = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self.is_parsing = False
        super().on_message_complete()

    def _look(self, before: _Sight) -> None:
        is_reading = self.is_reading and not self.flow.read_paused
        now = _Sight(self.cycle, is_reading, self.received_bytes, self.transport.get_write_buffer_size())
        is_waiting_for_us = self.cycle and not self.cycle.response_complete and not now.unsent_bytes
        self._still_s = 0 if now != before or is_waiting_for_us else self._still_s + _LOOK_EVERY_S
        is_same_request = now.is_reading and before.is_reading and now.cycle is before.cycle
        if is_same_request and now.received_bytes - before.received_bytes < _LEAST_BYTES_PER_S * _LOOK_EVERY_S:
            message = f"the request came at under {_LEAST_BYTES_PER_S} bytes a second; check its Content-Length"
            self._refuse(ServingError(HTTPStatus.REQUEST_TIMEOUT, message))
        elif self._still_s >= self.timeout_keep_alive:
            self.transport.abort() if now.unsent_bytes else self.transport.close()
        self._timer = self.loop.call_later(_LOOK_EVERY_S, self._look, now)

    def _refuse(self, error: ServingError) -> None:
        is_answering = self.cycle and self.cycle.response_started and not self.cycle.response_complete
        if not (is_answering or self.transport.is_closing()):
            status, headers, body = error_reply(error)
            fields = [*headers, (b"content-length", b"%d" % len(body)), (b"connection", b"close")]
            self.transport.write(head_of(status, fields) + b"\r\n\r\n" + body)
        self.transport.close()


def head_of(status: int, fields: list[tuple[bytes, bytes]]) -> bytes:
    """Without the end of its last line."""
    return STATUS_LINE[status] + b"\r\n".join(map(b": ".join, fields))
