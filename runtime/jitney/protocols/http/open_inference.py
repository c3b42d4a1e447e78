"""The Open Inference Protocol's routes."""

from http import HTTPStatus

from jitney.bodies.encode import JSON, as_json
from jitney.protocols.http.exchange import Exchange
from jitney.protocols.open_inference import documents
from jitney.protocols.open_inference.inference import model_metadata, server_metadata


async def describe_server(exchange: Exchange) -> None:
    await exchange.reply((HTTPStatus.OK, JSON, as_json(server_metadata())))


async def describe_model(exchange: Exchange) -> None:
    await exchange.reply((HTTPStatus.OK, JSON, as_json(model_metadata(exchange.service()))))


async def infer(exchange: Exchange) -> None:
    call, headers = exchange.call(exchange.service()), exchange.headers
    body = await exchange.body()
    signature = call.admit(headers)
    inference = documents.read_infer(body, headers.get(documents.HEADER_LENGTH), signature)
    outputs = await inference.answer(call, signature, headers)
    await exchange.reply(documents.write_infer(call.service.name, inference, outputs))


async def generate(exchange: Exchange) -> None:
    call, headers = exchange.call(exchange.service()), exchange.headers
    body = await exchange.body()
    signature = call.admit(headers)
    inference = documents.read_generate(body, signature)
    outputs = await inference.answer(call, signature, headers)
    await exchange.reply((HTTPStatus.OK, JSON, documents.write_generate(call.service.name, inference, outputs)))


async def generate_stream(exchange: Exchange) -> None:
    call, headers = exchange.call(exchange.service()), exchange.headers
    body = await exchange.body()
    signature = call.admit(headers)
    inference = documents.read_generate(body, signature)
    parts = (
        (HTTPStatus.OK, JSON, documents.write_generate(call.service.name, inference, outputs))
        async for outputs in inference.parts(call, signature, headers)
    )
    await exchange.stream(parts, events=True)
