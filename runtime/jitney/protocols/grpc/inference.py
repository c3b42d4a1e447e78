"""The Open Inference Protocol's gRPC service."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc

from jitney.formats.triton import config
from jitney.formats.triton.signature import TakesRequests
from jitney.hosting.loader import Loader
from jitney.protocols.grpc.calls import Method, aborting, counted, headers_of
from jitney.protocols.grpc.stream import InferenceStream
from jitney.protocols.open_inference import metadata
from jitney.protocols.open_inference.protobuf import SERVICE, message_class, parse, read_request, response_fields
from jitney.protocols.open_inference.statistics import statistics

Fields = dict[str, Any]


class InferenceService:
    descriptor = SERVICE

    def __init__(self, loader: Loader) -> None:
        self._catalog = loader.catalog

    def handler(self) -> Any:
        unary = {
            "ServerLive": self._live,
            "ServerReady": self._ready,
            "ServerMetadata": self._server_metadata,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelConfig": self._model_config,
            "ModelStatistics": self._statistics,
            "RepositoryIndex": self._index,
        }
        # Inference parses for itself, since it must know how large the message was.
        methods = {name: _parsing(name, method) for name, method in unary.items()} | {"ModelInfer": self._infer}
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(aborting(method), None, _serializer(name))
            for name, method in methods.items()
        }
        stream = grpc.stream_stream_rpc_method_handler(aborting(self._stream), None, _serializer("ModelStreamInfer"))
        return grpc.method_handlers_generic_handler(SERVICE.full_name, {**handlers, "ModelStreamInfer": stream})

    async def _live(self, request: Any, context: Any) -> Fields:
        return {"live": True}

    async def _ready(self, request: Any, context: Any) -> Fields:
        return {"ready": self._catalog.ready}

    async def _server_metadata(self, request: Any, context: Any) -> Fields:
        return metadata.server_metadata()

    async def _model_ready(self, request: Any, context: Any) -> Fields:
        return {"ready": metadata.is_ready(self._catalog, request.name, request.version)}

    async def _model_metadata(self, request: Any, context: Any) -> Fields:
        return metadata.model_metadata(self._catalog, request.name, request.version)

    async def _model_config(self, request: Any, context: Any) -> Fields:
        service = self._catalog.find(request.name, request.version)
        described = metadata.model_config(service)
        if isinstance(service.signature, TakesRequests):  # Our message keeps the fields that it does not know.
            return {"config": message_class("ModelConfig").FromString(config.serialized(described))}
        return {"config": described}

    async def _statistics(self, request: Any, context: Any) -> Fields:
        return {"model_stats": statistics(self._catalog, request.name, request.version)}

    async def _index(self, request: Any, context: Any) -> Fields:
        return {"models": metadata.repository_index(self._catalog, only_ready=request.ready)}

    async def _infer(self, message: bytes, context: Any) -> Fields:
        request = parse("ModelInferRequest", message)
        headers, service = headers_of(context), self._catalog.find(request.model_name, request.model_version)
        with counted(service, context) as call:
            try:
                call.hold(len(message))
                signature = call.admit(headers)
                answer = await read_request(request).answer(call, signature, headers)
                return response_fields(request, service.version, answer)
            finally:
                context.set_trailing_metadata([(name.decode(), value.decode()) for name, value in call.timing()])

    async def _stream(self, messages: AsyncIterator[bytes], context: Any) -> None:
        await InferenceStream(self._catalog, context).run(messages)


def _parsing(name: str, method: Method) -> Method:
    return lambda message, context: method(parse(SERVICE.methods_by_name[name].input_type.name, message), context)


def _serializer(name: str) -> Callable[[Fields], bytes]:
    """Handlers give back only a message's fields."""
    response = message_class(SERVICE.methods_by_name[name].output_type.name)
    return lambda fields: response(**fields).SerializeToString()
