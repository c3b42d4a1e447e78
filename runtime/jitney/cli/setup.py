"""What one run of `jitney serve` is to serve, and on which ports."""

from collections.abc import Sequence
from dataclasses import dataclass

from jitney.hosting.loader import Target
from jitney.protocols.doors import Door, GrpcDoor, HttpDoor
from jitney.protocols.grpc.inference import InferenceService
from jitney.protocols.http import routes
from jitney.protocols.torchserve.grpc import InferenceApi
from jitney_spec import pod


@dataclass(frozen=True)
class Flags:
    """None stands for a flag that was not given."""

    host: str | None = None
    port: int | None = None
    grpc_port: int | None = None
    metrics_port: int | None = None
    in_cluster: bool = False

    def host_or(self, default: str) -> str:
        return self.host or ("0.0.0.0" if self.in_cluster else default)

    def port_or(self, flag: int | None, default: int) -> int:
        """With `--port 0`, every port is a free one."""
        return flag if flag is not None else 0 if self.port == 0 else default


@dataclass(frozen=True)
class Setup:
    targets: Sequence[Target]
    doors: Sequence[Door]
    """The one for predictions over HTTP comes first."""


def usual_doors(
    flags: Flags, http_port: int = pod.HTTP_PORT, grpc_port: int = pod.GRPC_PORT, metrics_port: int | None = None
) -> list[Door]:
    """HTTP, gRPC, and metrics if they have a port. The ports here are defaults."""
    host, chosen = flags.host_or("127.0.0.1"), flags.port_or
    doors: list[Door] = [
        HttpDoor("HTTP", host, chosen(flags.port, http_port), "--port", routes.ALL),
        GrpcDoor("gRPC", host, chosen(flags.grpc_port, grpc_port), "--grpc-port", (InferenceService, InferenceApi)),
    ]
    if flags.metrics_port is not None or metrics_port or flags.in_cluster:
        port = chosen(flags.metrics_port, metrics_port or pod.METRICS_PORT)
        doors.append(HttpDoor("metrics", host, port, "--metrics-port", routes.MONITORING))
    return doors
