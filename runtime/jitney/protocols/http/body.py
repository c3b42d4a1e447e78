"""Read a request's body whole, within the limit, and undo its compression."""

import asyncio
import zlib
from http import HTTPStatus

from starlette.requests import Request

from jitney.errors import ServingError, bad_input
from jitney.protocols.sockets import MAX_BODY_BYTES

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


async def read_body(request: Request) -> memoryview:
    """Writable, so that a model's array can be a view of it."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
        raise bad_input(f"Content-Encoding {encoding} is not supported; send the body as gzip, or uncompressed")
    _check_length(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_length(len(body))
    return memoryview(body if encoding == "identity" else await asyncio.to_thread(_inflated, bytes(body), encoding))


def _inflated(data: bytes, encoding: str) -> bytearray:
    body = bytearray()
    while data:  # Joined gzip files are one gzip file.
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            body += inflater.decompress(data, MAX_BODY_BYTES + 1 - len(body))
        except zlib.error:
            break
        _check_length(len(body))
        if not inflater.eof:
            break
        data = inflater.unused_data
    else:
        return body
    raise bad_input(f"the body is not whole {encoding}; send it with curl's --data-binary, or drop Content-Encoding")


def _check_length(length: int) -> None:
    if length > MAX_BODY_BYTES:
        message = f"the body is larger than {MAX_BODY_BYTES >> 20} MiB; send it as several requests"
        raise ServingError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
