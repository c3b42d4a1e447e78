"""The Open Inference Protocol's gRPC service."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from jitney.errors import ServingError
from jitney.protocols.call import CLIENT_CLOSED_REQUEST, Call
from jitney.protocols.catalog import Catalog, ModelNotFound
from jitney.protocols.open_inference.inference import model_metadata, server_metadata
from jitney.protocols.open_inference.protobuf import SERVICE, message_class, read_request, response_fields

Fields = dict[str, Any]

_CODES = {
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
# Past this, a stream is not read until its client reads some answers.
_MOST_UNANSWERED = 1024


class InferenceService:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def handler(self) -> Any:
        unary = {
            "ServerLive": self._live,
            "ServerReady": self._ready,
            "ServerMetadata": self._server_metadata,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelInfer": self._infer,
        }
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(_aborting(method), *_codec(name))
            for name, method in unary.items()
        }
        stream = grpc.stream_stream_rpc_method_handler(_aborting(self._stream_infer), *_codec("ModelStreamInfer"))
        return grpc.method_handlers_generic_handler(SERVICE.full_name, {**handlers, "ModelStreamInfer": stream})

    async def _live(self, request: Any, context: Any) -> Fields:
        return {"live": True}

    async def _ready(self, request: Any, context: Any) -> Fields:
        return {"ready": self._catalog.ready}

    async def _server_metadata(self, request: Any, context: Any) -> Fields:
        return server_metadata()

    async def _model_ready(self, request: Any, context: Any) -> Fields:
        try:
            return {"ready": self._catalog.find(request.name, request.version).ready}
        except ModelNotFound:
            return {"ready": False}

    async def _model_metadata(self, request: Any, context: Any) -> Fields:
        return model_metadata(self._catalog.find(request.name, request.version))

    async def _infer(self, request: Any, context: Any) -> Fields:
        headers = _headers(context)
        with self._call(request, context) as call:
            try:
                signature = call.admit(headers)
                return response_fields(request, await read_request(request).answer(call, signature, headers))
            finally:
                context.set_trailing_metadata([(name.decode(), value.decode()) for name, value in call.timing()])

    async def _stream_infer(self, requests: AsyncIterator[Any], context: Any) -> None:
        """Requests on one stream run at once. An error is a message, and ends the stream only if the caller asks."""
        headers = _headers(context)
        writing, room = asyncio.Lock(), asyncio.Semaphore(_MOST_UNANSWERED)

        async def write(fields: Fields, *, final: bool, error: str = "") -> None:
            fields["parameters"] = {"triton_final_response": {"bool_param": final}}
            async with writing:
                await context.write({"error_message": error, "infer_response": fields})

        async def answer(request: Any) -> None:
            try:
                await self._stream_one(request, context, headers, write)
            except ServingError as error:
                if headers.get(b"triton_grpc_error") == b"true":
                    raise
                await write(response_fields(request, {}), final=True, error=_text(error))
            finally:
                room.release()

        try:
            async with asyncio.TaskGroup() as answers:
                async for request in requests:
                    await room.acquire()
                    answers.create_task(answer(request))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _stream_one(
        self, request: Any, context: Any, headers: dict[bytes, bytes], write: Callable[..., Awaitable[None]]
    ) -> None:
        with self._call(request, context) as call:
            signature = call.admit(headers)
            inference = read_request(request)
            async for outputs in inference.parts(call, signature, headers):
                await write(response_fields(request, outputs), final=not signature.streams)
        if signature.streams and inference.parameters.get("triton_enable_empty_final_response"):
            await write(response_fields(request, {}), final=True)

    @contextmanager
    def _call(self, request: Any, context: Any) -> Iterator[Call]:
        call, status = Call(self._catalog.find(request.model_name, request.model_version)), 500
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


def _codec(method: str) -> tuple[Callable[[bytes], Any], Callable[[Fields], bytes]]:
    """Handlers take a message, and give back only its fields."""
    described = SERVICE.methods_by_name[method]
    response = message_class(described.output_type.name)
    return message_class(described.input_type.name).FromString, lambda fields: response(**fields).SerializeToString()


def _aborting(method: Callable[[Any, Any], Awaitable[Any]]) -> Callable[[Any, Any], Awaitable[Any]]:
    async def handle(request: Any, context: Any) -> Any:
        try:
            return await method(request, context)
        except ServingError as error:
            usual = grpc.StatusCode.INVALID_ARGUMENT if error.status < 500 else grpc.StatusCode.INTERNAL
            message = _text(error).encode()[:_MOST_STATUS_BYTES].decode(errors="ignore")
            await context.abort(_CODES.get(error.status, usual), message, context.trailing_metadata())

    return handle


def _text(error: ServingError) -> str:
    return error.message.encode(errors="replace").decode() or f"error {error.status}"


def _headers(context: Any) -> dict[bytes, bytes]:
    return {name.encode(): v if isinstance(v, bytes) else v.encode() for name, v in context.invocation_metadata()}
