"""A port, and what it offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from jitney.hosting.loader import Loader
from jitney.protocols.sockets import MAX_BODY_BYTES

if TYPE_CHECKING:
    from jitney.protocols.http.route import Route

Guard = Callable[[bytes, str], None]
"""Given the Authorization header and the path or gRPC method, it raises `ServingError` to turn a caller away."""


class GrpcService(Protocol):
    @property
    def descriptor(self) -> Any:
        """Its protobuf `ServiceDescriptor`."""

    def handler(self) -> Any: ...


@dataclass(frozen=True)
class _Port:
    purpose: str
    """As the log names it."""
    host: str
    port: int
    flag: str
    """How the user would choose another port."""


@dataclass(frozen=True)
class HttpDoor(_Port):
    routes: Sequence["Route"]
    """Of two that match, the earlier wins."""
    guard: Guard | None = None
    tls: tuple[Path | str, Path | str] | None = None
    """The certificate's file and the key's."""
    max_body_bytes: int = MAX_BODY_BYTES


@dataclass(frozen=True)
class GrpcDoor(_Port):
    services: Sequence[Callable[[Loader], GrpcService]]
    guard: Guard | None = None
    tls: tuple[Path | str, Path | str] | None = None
    max_body_bytes: int = MAX_BODY_BYTES


Door = HttpDoor | GrpcDoor
