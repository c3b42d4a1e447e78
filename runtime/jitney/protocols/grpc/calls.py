"""What every gRPC service shares: a call's headers, its count, and its error as a status."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from jitney.errors import ServingError
from jitney.formats.triton.signature import ModelError
from jitney.protocols.call import Call, status_of
from jitney.protocols.grpc.sweeper import Sweeper
from jitney.protocols.intake import Share
from jitney.scheduling.service import Service

Method = Callable[[Any, Any], Awaitable[Any]]

CODES = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    501: grpc.StatusCode.UNIMPLEMENTED,
    503: grpc.StatusCode.UNAVAILABLE,
    504: grpc.StatusCode.DEADLINE_EXCEEDED,
}
# A status travels in a header, and a client drops a call whose headers are large.
_MOST_STATUS_BYTES = 2000

_sweeper = Sweeper()


@contextmanager
def admitted(
    service: Service, context: Any, message_bytes: int, *, is_unary: bool = False, timeout_s: float | None = None
) -> Iterator[Call]:
    """A call that has room in memory and in the queue. A unary one's timing goes in its trailers."""
    call, share, status = Call(service, headers_of(context)), Share(), status_of(None)
    call.timeout_s = min(call.timeout_s, timeout_s or call.timeout_s)
    try:
        share.hold(message_bytes)
        call.admit()
        yield call
    except BaseException as error:
        is_late = isinstance(error, asyncio.CancelledError) and context.time_remaining() == 0
        status = 504 if is_late else status_of(error)
        raise
    finally:
        if is_unary:
            context.set_trailing_metadata([(name.decode(), value.decode()) for name, value in call.timing()])
        call.close(status)
        share.release()
        _sweeper.count(message_bytes)


def code_of(error: ServingError) -> Any:
    if isinstance(error, ModelError):
        return grpc.StatusCode[error.code]
    return CODES.get(error.status, grpc.StatusCode.INVALID_ARGUMENT if error.status < 500 else grpc.StatusCode.INTERNAL)


def aborting(method: Method, code_of: Callable[[ServingError], Any] = code_of) -> Method:
    async def handle(request: Any, context: Any) -> Any:
        try:
            return await method(request, context)
        except ServingError as error:
            code, message = code_of(error), text_of(error).encode()[:_MOST_STATUS_BYTES].decode(errors="ignore")
        # grpcio keeps what `abort` raises until the next call comes, so that must not lead back to the request.
        del request
        return await context.abort(code, message, context.trailing_metadata())

    return handle


def text_of(error: ServingError) -> str:
    return error.message.encode(errors="replace").decode() or f"error {error.status}"


def headers_of(context: Any) -> dict[bytes, bytes]:
    return {name.encode(): v if isinstance(v, bytes) else v.encode() for name, v in context.invocation_metadata()}
