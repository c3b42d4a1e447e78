"""TorchServe's inference service."""

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager
from typing import Any

from jitney.errors import ServingError, bad_input, model_failed
from jitney.formats.torchserve.signature import SEQUENCE_ID, TakesFields
from jitney.hosting.loader import Loader
from jitney.protocols.call import Call
from jitney.protocols.grpc.calls import admitted, text_of
from jitney.protocols.grpc.described import handler_of
from jitney.protocols.rows import Rows, from_body
from jitney.protocols.rows.fields import Fields
from jitney.protocols.torchserve.management_routes import as_text
from jitney.protocols.torchserve.protobuf import INFERENCE, code_of
from jitney.protocols.torchserve.routes import is_healthy


class InferenceApi:
    descriptor = INFERENCE

    def __init__(self, loader: Loader) -> None:
        self._catalog = loader.catalog

    def handler(self) -> Any:
        methods = {
            "Ping": self._ping,
            "Predictions": self._predict,
            "StreamPredictions": self._stream,
            "StreamPredictions2": self._stream_each,
        }
        return handler_of(INFERENCE, methods, code_of=code_of)

    async def _ping(self, request: Any, context: Any) -> dict[str, str]:
        return {"health": as_text({"status": "Healthy" if is_healthy(self._catalog) else "Unhealthy"})}

    async def _predict(self, request: Any, context: Any) -> dict[str, bytes]:
        with self._admitted(request, context, is_unary=True, timeout_s=context.time_remaining()) as call:
            rows = _rows(request, call)
            return _response(rows, await call.answers(rows))

    async def _stream(self, request: Any, context: Any) -> None:
        with self._admitted(request, context) as call:
            rows = _rows(request, call)
            async for answers in call.parts(rows):
                await context.write(_response(rows, answers))

    async def _stream_each(self, requests: AsyncIterator[Any], context: Any) -> None:
        """One request at a time, since only its place in the stream says which request a reply is for."""
        async for request in requests:
            try:
                signature = self._catalog.find(request.model_name, request.model_version).signature
                if signature and signature.sequencing and not request.sequence_id:
                    raise model_failed("the model keeps sequences; set sequence_id")
                await self._stream(request, context)
            except ServingError as error:
                await context.write({"status": {"code": code_of(error).value[0], "message": text_of(error)}})

    def _admitted(self, request: Any, context: Any, **options: Any) -> AbstractContextManager[Call]:
        service = self._catalog.find(request.model_name, request.model_version)
        return admitted(service, context, request.ByteSize(), **options)


def _rows(request: Any, call: Call) -> Rows:
    signature, headers, inputs = call.service.loaded_signature(), call.headers, dict(request.input)
    if request.sequence_id:
        headers[SEQUENCE_ID.encode()] = request.sequence_id.encode()
    if isinstance(signature, TakesFields):
        return Fields(signature, headers, None, inputs)
    if len(inputs) != 1:
        raise bad_input("the model is not a TorchServe archive, and takes one input: the body of a request")
    # So a client can stay as it is when its model moves to another format.
    return from_body(signature, {**headers, b"content-type": b""}, inputs.popitem()[1], {})


def _response(rows: Rows, answers: list[Any]) -> dict[str, bytes]:
    status, _, body = rows.as_reply(answers)
    if status >= 400 and not isinstance(rows, Fields):  # TorchServe's own gRPC disregards a handler's status.
        raise ServingError(status, str(body, "utf-8", "replace"))
    return {"prediction": bytes(body)}
