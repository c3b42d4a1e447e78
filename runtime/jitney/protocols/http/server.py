"""uvicorn, set up for our routes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn

from jitney.protocols.catalog import Catalog
from jitney.protocols.http.app import create_app
from jitney.protocols.http.shortcut import Shortcut
from jitney.protocols.sockets import BACKLOG

# Longer than the minute that load balancers keep an idle connection, so that they close it first and lose no request.
_KEEP_ALIVE_S = 75


class HttpServer(uvicorn.Server):
    def __init__(self, catalog: Catalog, *, predictions: bool, lame_duck_s: int, drain_s: float) -> None:
        paths = {f"/predictions/{service.name}".encode(): service for service in catalog if predictions}
        protocol: Any = partial(Shortcut, paths)
        config = uvicorn.Config(
            create_app(catalog, predictions=predictions),
            http=protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_lame_duck=lame_duck_s,
            timeout_graceful_shutdown=math.ceil(drain_s),
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The signals are the caller's, who has workers and other servers to stop as well."""
        yield
