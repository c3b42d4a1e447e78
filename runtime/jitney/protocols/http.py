"""uvicorn, on sockets that are bound before anything slow begins."""

import errno
import math
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn

from jitney.errors import StartupError
from jitney.protocols.app import Routes
from jitney.protocols.shortcut import Shortcut
from jitney.scheduling.service import Service

# Longer than the minute that load balancers keep an idle connection, so that they close it first and lose no request.
_KEEP_ALIVE_S = 75
_BACKLOG = 2048


class HttpServer(uvicorn.Server):
    def __init__(self, services: Mapping[str, Service], *, predictions: bool, lame_duck_s: int) -> None:
        paths = {f"/predictions/{name}".encode(): service for name, service in services.items() if predictions}
        protocol: Any = partial(Shortcut, paths)
        config = uvicorn.Config(
            Routes(services).app(predictions=predictions),
            http=protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_lame_duck=lame_duck_s,
            timeout_graceful_shutdown=math.ceil(max(service.timeout_s for service in services.values())) + 1,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The signals are the caller's, who has workers and perhaps another server to stop as well."""
        yield


def listen(host: str, port: int, flag: str) -> socket.socket:
    """`flag` is how the user would choose another port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        cause = {
            errno.EADDRINUSE: f"the port is in use; stop what is using it, or choose another with {flag}",
            errno.EACCES: f"this user may not use the port; choose one above 1023 with {flag}",
        }.get(getattr(error, "errno", 0), "that is not an address of this machine; try --host 127.0.0.1 or 0.0.0.0")
        raise StartupError(f"cannot listen on {host}:{port}: {cause}.") from None
