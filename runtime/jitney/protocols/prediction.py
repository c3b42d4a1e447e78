"""One request to `/predictions`, from its headers and body to its reply, whichever way it came in."""

from collections.abc import Callable
from time import monotonic

from jitney.bodies import decode
from jitney.bodies.encode import Headers, Reply
from jitney.errors import ServingError, bad_input
from jitney.formats.interface import TakesItems, TakesTensors
from jitney.protocols.errors import error_reply
from jitney.protocols.tensors import TensorRows
from jitney.protocols.texts import TextRows
from jitney.scheduling.request import Request
from jitney.scheduling.service import Service
from jitney.scheduling.split import Split
from jitney_spec import Duration

CLIENT_CLOSED_REQUEST = 499
NEVER_QUEUED: Headers = ((b"server-timing", b"queue;dur=0, model;dur=0"), (b"jitney-batch-size", b"0"))


class Prediction:
    """Calls `respond` once, perhaps before `start` returns, unless it is cancelled first."""

    __slots__ = ("_arrived", "_request", "_respond", "_rows", "_service", "_split")

    def __init__(self, service: Service, respond: Callable[[Reply], None]) -> None:
        self._service = service
        self._respond = respond
        self._arrived = monotonic()
        self._request: Request | None = None
        self._rows: TensorRows | TextRows | None = None
        self._split: Split | None = None

    def start(self, headers: Headers, data: bytes | memoryview) -> None:
        try:
            request = self._request = self._read(dict(headers), data)
        except ServingError as error:
            self.refuse(error)
            return
        self._service.metrics.in_flight += 1
        if self._rows is None:
            self._service.dispatcher.submit(request)
        else:
            self._split = Split(request, self._rows.payload, self._service.dispatcher)
            self._split.start()

    def refuse(self, error: ServingError) -> None:
        status, headers, body = error_reply(error)
        self._service.metrics.count_request(status, 0, monotonic() - self._arrived, None)
        self._respond((status, (*headers, *NEVER_QUEUED), body))

    def cancel(self) -> None:
        """The caller has gone, so whatever has not run yet never will."""
        if self._request is None:
            return
        if self._split:
            self._split.cancel()
        self._service.dispatcher.backlog.drop(self._request)
        self._close(CLIENT_CLOSED_REQUEST, 0, None)

    def _read(self, headers: dict[bytes, bytes], data: bytes | memoryview) -> Request:
        signature = self._service.admit()
        deadline = self._arrived + self._service.timeout_s
        if b"jitney-timeout" in headers:
            deadline = min(deadline, self._arrived + _timeout_s(headers[b"jitney-timeout"]))
        priority = _priority(headers[b"jitney-priority"]) if b"jitney-priority" in headers else 0
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise bad_input("Content-Encoding is not supported; send the body uncompressed")

        body = (headers.get(b"content-type", b"").decode("latin-1"), data)
        if isinstance(signature, TakesItems):
            return Request(body, 1, decode.size(body), self._arrived, deadline, self._on_done, priority)
        rows = TensorRows(signature, body) if isinstance(signature, TakesTensors) else TextRows(signature, body)
        self._rows = rows
        return Request(None, rows.count, rows.size, self._arrived, deadline, self._on_done, priority, rows.kind)

    def _on_done(self, request: Request) -> None:
        if request.error is None:
            try:
                status, headers, body = self._rows.reply(request.parts) if self._rows else request.parts[0]
            except ServingError as error:
                request.error = error
        if request.error is not None:
            status, headers, body = error_reply(request.error)

        queue_s = (request.started or monotonic()) - self._arrived
        timing = (b"server-timing", b"queue;dur=%.3f, model;dur=%.3f" % (queue_s * 1e3, request.model_s * 1e3))
        self._respond((status, (*headers, timing, (b"jitney-batch-size", b"%d" % request.batch_rows)), body))
        self._close(status, 0 if request.error else request.rows, queue_s)

    def _close(self, status: int, rows: int, queue_s: float | None) -> None:
        self._request = self._split = None  # They refer back to this, and a cycle would keep the body in memory.
        metrics = self._service.metrics
        metrics.in_flight -= 1
        metrics.count_request(status, rows, monotonic() - self._arrived, queue_s)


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
