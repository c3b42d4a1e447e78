"""Hold one HTTP/1 request."""

import asyncio
import json
import re
from http import HTTPStatus

from jitney_operator.activator.caller import CHUNK_BYTES, Caller
from jitney_spec.pod import HTTP_PORT

_END_OF_HEAD = b"\r\n\r\n"
_MAX_KEPT_BYTES = 64 * 1024
_HEAD_S = 30
# Possessive, or a long target with no end would take quadratic time, on the loop that serves every model.
_REQUEST_LINE = re.compile(rb"([A-Z]+) ([^ ?]++)\S*+ HTTP/1\.[01]\r\n")
_CONNECTION = re.compile(rb"\r\nconnection:[^\r]*", re.IGNORECASE)
# A sleeping model is healthy: a load balancer that heard otherwise would never send the request that wakes it.
_CHECKS = {
    re.compile(rb"/v2/health/live"): {"live": True},
    re.compile(rb"/v2/health/ready|/v2/models/[^/]+(/versions/[^/]+)?/ready"): {"ready": True},
    re.compile(rb"/ping"): {"status": "Healthy"},
    re.compile(rb"/metrics"): None,
}


async def attend(caller: Caller, kept: bytes) -> None:
    async with asyncio.timeout(_HEAD_S):
        while _END_OF_HEAD not in kept and len(kept) < _MAX_KEPT_BYTES:
            if not (more := await caller.link.reader.read(CHUNK_BYTES)):
                return None
            kept += more
    head, is_whole, body = kept.partition(_END_OF_HEAD)
    line = _REQUEST_LINE.match(kept)
    if not line or not is_whole:
        return _refuse(caller, HTTPStatus.BAD_REQUEST, "This is not an HTTP/1 request with a head of at most 64 KiB.")

    method, path = line.groups()
    for check, answer in _CHECKS.items():
        if method in (b"GET", b"HEAD") and check.fullmatch(path):
            return _answer(caller, HTTPStatus.OK, answer if method == b"GET" else None)
    if not caller.is_admitted:
        return _refuse(caller, HTTPStatus.SERVICE_UNAVAILABLE, caller.too_many, path)
    # So that the caller's next request makes a new connection, which goes straight to a pod.
    return await _hold(caller, _CONNECTION.sub(b"", head) + b"\r\nconnection: close" + _END_OF_HEAD + body, path)


async def _hold(caller: Caller, kept: bytes, path: bytes) -> None:
    caller.waiting, wait_s = 1, caller.berth.wake_timeout.seconds
    reaching = caller.reach(HTTP_PORT)
    try:
        async with asyncio.timeout(wait_s):
            # Reading on shows if the caller hangs up. The rest of a large body waits on the caller's side.
            while not reaching.done() and len(kept) < _MAX_KEPT_BYTES:
                if (more := await caller.read_unless(reaching, wait_s)) == b"":
                    return None
                kept += more or b""
            pod = await reaching
    except TimeoutError:
        return _refuse(caller, HTTPStatus.SERVICE_UNAVAILABLE, caller.too_late, path)
    pod.writer.write(kept)
    return await caller.join(pod)


def _refuse(caller: Caller, status: HTTPStatus, message: str, path: bytes = b"") -> None:
    """In the shape that the route's protocol prescribes."""
    kind = f"{status.phrase.replace(' ', '')}Exception"
    shapes = {b"/v2/": {"error": message}, b"/v1/": {"error": {"message": message, "type": kind}}}
    _answer(caller, status, shapes.get(path[:4], {"code": status, "type": kind, "message": message}))


def _answer(caller: Caller, status: HTTPStatus, content: object) -> None:
    body = json.dumps(content) if content else ""
    lines = [
        f"HTTP/1.1 {status.value} {status.phrase}",
        f"content-type: {'application/json' if body else 'text/plain'}",
        f"content-length: {len(body)}",
        "connection: close",
        *(["retry-after: 1"] if status is HTTPStatus.SERVICE_UNAVAILABLE else []),
    ]
    caller.link.writer.write("\r\n".join([*lines, "", body]).encode())
