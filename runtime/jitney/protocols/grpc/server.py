"""grpcio's server, from its port to its drain."""

import asyncio

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from jitney.protocols.catalog import Catalog
from jitney.protocols.grpc.health import Health
from jitney.protocols.grpc.inference import InferenceService
from jitney.protocols.open_inference.protobuf import POOL, SERVICE
from jitney.protocols.sockets import MAX_BODY_BYTES, address_of, listen

_OPTIONS = (
    ("grpc.so_reuseport", 0),  # Or a second server would share the port, and say nothing.
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    ("grpc.max_send_message_length", -1),
)
_LAST_WRITES_S = 0.5


class GrpcServer:
    def __init__(self, catalog: Catalog, host: str, port: int) -> None:
        self._catalog = catalog
        self._server = grpc.aio.server(handlers=[InferenceService(catalog).handler()], options=_OPTIONS)
        health_pb2_grpc.add_HealthServicer_to_server(Health(catalog), self._server)
        for file in (health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR):
            POOL.AddSerializedFile(file.serialized_pb)
        names = (SERVICE.full_name, "grpc.health.v1.Health", reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, self._server, POOL)
        # grpcio does not say why it cannot bind, so a socket of our own finds out first.
        with listen(host, port, "--grpc-port") as trial:
            self.address = address_of(trial)
        self._server.add_insecure_port(self.address)

    async def start(self) -> None:
        await self._server.start()

    async def drain(self, patience_s: float) -> None:
        """Take no new calls, and end once no request is in flight, though a client may hold an idle stream open."""
        stopping = asyncio.ensure_future(self._server.stop(patience_s))
        try:
            while not stopping.done() and any(service.metrics.in_flight for service in self._catalog):
                await asyncio.wait([stopping], timeout=0.05)
        finally:
            await self._server.stop(_LAST_WRITES_S)
