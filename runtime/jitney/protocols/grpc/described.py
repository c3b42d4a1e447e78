"""A gRPC service, made from its compiled descriptors and not from generated code."""

from collections.abc import Callable, Collection, Mapping
from importlib.resources.abc import Traversable
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from jitney.errors import ServingError, bad_input
from jitney.protocols.grpc import calls
from jitney.protocols.grpc.calls import Method

_KINDS = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def pool_of(file: Traversable) -> Any:
    """One of its own: a client library puts the same names in the default pool, and a second copy there is an error."""
    pool = descriptor_pool.DescriptorPool()
    for described in descriptor_pb2.FileDescriptorSet.FromString(file.read_bytes()).file:
        pool.Add(described)
    return pool


def parse(message_class: Any, message: bytes) -> Any:
    try:
        return message_class.FromString(message)
    except DecodeError:
        name = message_class.DESCRIPTOR.name
        raise bad_input(f"the message is not a valid {name}; use a client made from the protocol's own files") from None


def handler_of(
    service: Any,
    methods: Mapping[str, Method],
    *,
    unparsed: Collection[str] = (),
    code_of: Callable[[ServingError], Any] = calls.code_of,
) -> Any:
    """A method takes a message or a stream of them, and gives back or writes only its answer's fields."""

    def one(described: Any) -> Any:
        request, response = map(message_factory.GetMessageClass, (described.input_type, described.output_type))
        method = methods[described.name]

        # Not as grpcio's deserializer, whose failure the caller would hear of as the server's own.
        async def parsing(sent: Any, context: Any) -> Any:
            if described.client_streaming:
                return await method((parse(request, each) async for each in sent), context)
            return await method(parse(request, sent), context)

        return _KINDS[described.client_streaming, described.server_streaming](
            calls.aborting(method if described.name in unparsed else parsing, code_of),
            response_serializer=lambda fields: response(**fields).SerializeToString(),
        )

    return grpc.method_handlers_generic_handler(service.full_name, {each.name: one(each) for each in service.methods})
