"""Read a request's body whole, within the limit, and undo its compression."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from http import HTTPStatus

from starlette.requests import Request

from jitney.errors import ServingError, bad_input
from jitney.protocols.intake import Share

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_STEP_BYTES = 2**20


async def read_body(request: Request, most_bytes: int, share: Share) -> memoryview:
    """Writable, so that a model's array can be a view of it."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
        raise bad_input(f"Content-Encoding {encoding} is not supported; send the body as gzip, or uncompressed")
    declared = int(request.headers.get("content-length", 0))
    _check_length(declared, most_bytes)
    share.check(declared)
    body = bytearray()
    chunks = request.stream()
    async for chunk in chunks if encoding == "identity" else _inflated(chunks, encoding):
        body += chunk
        _check_length(len(body), most_bytes)
        share.hold(len(body))
    share.hold_parsed(body)
    return memoryview(body)


async def _inflated(chunks: AsyncIterator[bytes], encoding: str) -> AsyncIterator[bytes]:
    """A little at a time, so that a body which unpacks to gigabytes is refused before it has."""
    inflater = None
    try:
        async for data in chunks:
            while data:
                if inflater is None or inflater.eof:  # Joined gzip files are one gzip file.
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                yield inflater.decompress(data, _STEP_BYTES)
                data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                await asyncio.sleep(0)
        if inflater is None:
            return
        yield inflater.flush()
        if inflater.eof:
            return
    except zlib.error:
        pass
    raise bad_input(f"the body is not whole {encoding}; send it with curl's --data-binary, or drop Content-Encoding")


def _check_length(length: int, most_bytes: int) -> None:
    if length > most_bytes:
        message = f"the body is larger than {most_bytes / 2**20:.4g} MiB; send it as several requests"
        raise ServingError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
