"""The plain route, `/predictions/{model}`."""

import base64
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing

from jitney.bodies.encode import JSON, Reply
from jitney.formats.signature import Signature
from jitney.formats.torchserve.signature import TakesFields
from jitney.protocols.call import Call
from jitney.protocols.http.exchange import Exchange
from jitney.protocols.http.route import Route
from jitney.protocols.rows import Rows, from_body
from jitney.scheduling.service import Service

_JSON_LINES = ((b"content-type", b"application/x-ndjson"),)


async def predict(exchange: Exchange) -> None:
    headers, query = exchange.headers, exchange.request.query_params
    await answer(exchange, exchange.service(), lambda signature, body: from_body(signature, headers, body, query))


async def answer(exchange: Exchange, service: Service, read: Callable[[Signature, memoryview], Rows]) -> None:
    call = exchange.call(service)
    body = await exchange.body()
    signature = call.admit()
    rows = read(signature, body)
    events = b"text/event-stream" in exchange.headers.get(b"accept", b"")
    if isinstance(signature, TakesFields):
        await _as_the_handler_chooses(exchange, call, rows)
    elif not signature.predicts or (signature.streams and events):
        await exchange.stream(_parts(call, rows, events), events=events)
    else:
        await exchange.reply(rows.as_reply(await call.answers(rows)))


async def _as_the_handler_chooses(exchange: Exchange, call: Call, rows: Rows) -> None:
    """A TorchServe handler may stream any request, and frames its pieces itself."""
    replies = (rows.as_reply(answers) async for answers in call.parts(rows))
    first = await anext(replies)

    async def pieces() -> AsyncIterator[Reply]:
        yield first
        async for reply in replies:
            yield reply

    async with aclosing(replies):
        await (exchange.stream(pieces(), events=False) if call.is_streaming else exchange.reply(first))


async def _parts(call: Call, rows: Rows, events: bool) -> AsyncIterator[Reply]:
    async for answers in call.parts(rows):
        status, headers, body = rows.as_reply(answers)
        if events and not any(
            b"text/" in value or b"json" in value for name, value in headers if name == b"content-type"
        ):
            body = base64.b64encode(body)  # An event is text.
        elif not events and headers == JSON:
            headers, body = _JSON_LINES, bytes(body) + b"\n"  # A proxy may join or split chunks.
        yield status, headers, body


ROUTES = (Route("POST PUT", "/predictions/{model}", predict, "Run one request", "Anything", "Anything"),)
