"""TorchServe's gRPC services, from their descriptors."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.resources import files
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from jitney.errors import ServingError
from jitney.protocols.grpc import calls

# Our own pool: a generated client puts the same names in the default one.
_POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString((files(__package__) / "services.binpb").read_bytes()).file:
    _POOL.Add(_file)
INFERENCE = _POOL.FindServiceByName("org.pytorch.serve.grpc.inference.InferenceAPIsService")
MANAGEMENT = _POOL.FindServiceByName("org.pytorch.serve.grpc.management.ManagementAPIsService")

Method = Callable[[Any, Any], Awaitable[Any]]
_CODES = calls.CODES | {400: grpc.StatusCode.INVALID_ARGUMENT, 409: grpc.StatusCode.ABORTED}
_KINDS = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def code_of(error: ServingError) -> Any:
    usual = grpc.StatusCode.FAILED_PRECONDITION if error.status < 500 else grpc.StatusCode.INTERNAL
    return _CODES.get(error.status, usual)


def handler_of(service: Any, methods: Mapping[str, Method]) -> Any:
    """A method takes messages, and gives back or writes only their fields."""

    def one(described: Any) -> Any:
        request, response = map(message_factory.GetMessageClass, (described.input_type, described.output_type))
        return _KINDS[described.client_streaming, described.server_streaming](
            calls.aborting(methods[described.name], code_of),
            request.FromString,
            lambda fields: response(**fields).SerializeToString(),
        )

    return grpc.method_handlers_generic_handler(service.full_name, {each.name: one(each) for each in service.methods})
