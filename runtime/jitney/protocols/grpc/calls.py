"""What every gRPC service shares: a call's headers, its count, and its error as a status."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from jitney.errors import ServingError
from jitney.formats.triton.signature import ModelError
from jitney.protocols.call import CLIENT_CLOSED_REQUEST, Call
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


@contextmanager
def counted(service: Service, context: Any) -> Iterator[Call]:
    call, status = Call(service), 500
    try:
        yield call
        status = 200
    except ServingError as error:
        status = error.status
        raise
    except asyncio.CancelledError:
        status = 504 if context.time_remaining() == 0 else CLIENT_CLOSED_REQUEST
        raise
    finally:
        call.close(status)


def code_of(error: ServingError) -> Any:
    if isinstance(error, ModelError):
        return grpc.StatusCode[error.code]
    return CODES.get(error.status, grpc.StatusCode.INVALID_ARGUMENT if error.status < 500 else grpc.StatusCode.INTERNAL)


def aborting(method: Method, code_of: Callable[[ServingError], Any] = code_of) -> Method:
    async def handle(request: Any, context: Any) -> Any:
        try:
            return await method(request, context)
        except ServingError as error:
            message = text_of(error).encode()[:_MOST_STATUS_BYTES].decode(errors="ignore")
            await context.abort(code_of(error), message, context.trailing_metadata())

    return handle


def text_of(error: ServingError) -> str:
    return error.message.encode(errors="replace").decode() or f"error {error.status}"


def headers_of(context: Any) -> dict[bytes, bytes]:
    return {name.encode(): v if isinstance(v, bytes) else v.encode() for name, v in context.invocation_metadata()}
