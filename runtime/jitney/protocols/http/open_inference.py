"""The Open Inference Protocol's routes."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from http import HTTPStatus
from typing import Any

from jitney.bodies.encode import JSON, Reply, as_json
from jitney.errors import ServingError, bad_input
from jitney.formats.triton.signature import ModelError, TakesRequests
from jitney.protocols.documents import read_object
from jitney.protocols.http.exchange import Exchange
from jitney.protocols.http.route import Route
from jitney.protocols.open_inference import documents, metadata
from jitney.protocols.open_inference.statistics import statistics


async def describe_server(exchange: Exchange) -> None:
    await _reply(exchange, metadata.server_metadata())


async def describe_model(exchange: Exchange) -> None:
    await _reply(exchange, metadata.model_metadata(exchange.catalog, *_named(exchange)))


async def model_ready(exchange: Exchange) -> None:
    service = exchange.service()
    status = HTTPStatus.OK if service.ready else HTTPStatus.SERVICE_UNAVAILABLE
    await exchange.reply((status, JSON, as_json({"name": service.name, "ready": service.ready})))


async def model_config(exchange: Exchange) -> None:
    await _reply(exchange, metadata.model_config(exchange.service()))


async def model_statistics(exchange: Exchange) -> None:
    unused: dict[str, Any] = {"response_stats": {}, "memory_usage": []}
    await _reply(exchange, {"model_stats": [one | unused for one in statistics(exchange.catalog, *_named(exchange))]})


async def repository_index(exchange: Exchange) -> None:
    body = await exchange.body()
    only_ready = bool(body and read_object(body).get("ready"))
    await _reply(exchange, metadata.repository_index(exchange.catalog, only_ready=only_ready))


async def infer(exchange: Exchange) -> None:
    call = exchange.call(exchange.service())
    body = await exchange.body()
    signature = call.admit()
    inference = documents.read_infer(body, exchange.headers.get(documents.HEADER_LENGTH), signature)
    await exchange.reply(documents.write_infer(call.service, inference, await inference.answer(call)))


async def generate(exchange: Exchange) -> None:
    async with aclosing(_generated(exchange, in_parts=False)) as replies:
        reply, another = await anext(replies, None), await anext(replies, None)
        if another or not reply:
            raise bad_input(f"the model gave {'several responses' if reply else 'none'}; use generate_stream")
    await exchange.reply(reply)


async def generate_stream(exchange: Exchange) -> None:
    await exchange.stream(_generated(exchange, in_parts=True), events=True)


async def _generated(exchange: Exchange, *, in_parts: bool) -> AsyncGenerator[Reply, None]:
    call = exchange.call(exchange.service())
    body = await exchange.body()
    signature = call.admit()
    inference = documents.read_generate(body, signature)
    if not isinstance(signature, TakesRequests) and not in_parts:
        answer = await inference.answer(call)
        yield HTTPStatus.OK, JSON, documents.write_generate(call.service, inference, answer)
        return
    try:
        async for answer in inference.parts(call):
            if answer.error is None:
                yield HTTPStatus.OK, JSON, documents.write_generate(call.service, inference, answer)
            elif in_parts:
                yield HTTPStatus.BAD_REQUEST, JSON, as_json({"error": answer.error.message})
            else:
                raise answer.error
    except ServingError as error:
        # On these routes Triton answers every error of a model with 400.
        if isinstance(error, ModelError) or (isinstance(signature, TakesRequests) and error.status == 500):
            raise bad_input(error.message) from None
        raise


def _named(exchange: Exchange) -> tuple[str, str]:
    return exchange.request.path_params.get("model", ""), exchange.request.path_params.get("version", "")


async def _reply(exchange: Exchange, document: Any) -> None:
    await exchange.reply((HTTPStatus.OK, JSON, as_json(document)))


_ON_A_MODEL = (
    Route("GET", "", describe_model, "A model's inputs and outputs", "ModelMetadata"),
    Route("GET", "/ready", model_ready, "Whether a model can answer", "Ready"),
    Route("GET", "/config", model_config, "A model's config, as Triton writes it", "ModelConfig"),
    Route("GET", "/stats", model_statistics, "A model's counts and times", "Statistics"),
    Route("POST", "/infer", infer, "Run tensors", "InferenceResponse", "InferenceRequest"),
    Route("POST", "/generate", generate, "Run flat JSON", "Generated", "Generate"),
    Route("POST", "/generate_stream", generate_stream, "The same, in parts", "Events", "Generate"),
)
ROUTES = (
    Route("GET", "/v2", describe_server, "The server's name and extensions", "ServerMetadata"),
    Route("POST", "/v2/repository/index", repository_index, "Every model and version, with its state", "Index"),
    Route("GET", "/v2/models/stats", model_statistics, "Every model's counts and times", "Statistics"),
    *(
        route._replace(path=model + route.path)
        for model in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}")
        for route in _ON_A_MODEL
    ),
)
