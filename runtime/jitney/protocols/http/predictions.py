"""The plain route, `/predictions/{model}`."""

import base64
from collections.abc import AsyncIterator

from jitney.bodies.encode import JSON, Reply
from jitney.protocols.call import Call
from jitney.protocols.http.exchange import Exchange
from jitney.protocols.rows import Rows, from_body

_JSON_LINES = ((b"content-type", b"application/x-ndjson"),)


async def predict(exchange: Exchange) -> None:
    call = exchange.call(exchange.service())
    body = await exchange.body()
    signature = call.admit(exchange.headers)
    rows = from_body(signature, exchange.headers, body, exchange.request.query_params)
    events = b"text/event-stream" in exchange.headers.get(b"accept", b"")
    if signature.streams and (events or not signature.predicts):
        await exchange.stream(_parts(call, rows, events), events=events)
    else:
        await exchange.reply(rows.as_reply(await call.answers(rows)))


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
