"""Listen on a port for each model that may sleep. The port says whom a connection is for, which gRPC would not."""

import asyncio
import logging
import socket
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import chain

from h2.exceptions import H2Error

from jitney_operator.activator import http1, http2
from jitney_operator.activator.caller import CHUNK_BYTES, Caller, Link
from jitney_operator.kinds import Key
from jitney_operator.manifests.activator_slice import PORTS, Berth

log = logging.getLogger(__name__)

# A connection costs at most about 200 KiB. One model cannot take all of the room.
MAX_CONNECTIONS = 1024
MAX_CONNECTIONS_PER_MODEL = 512
# Past the limits, this many at a time are told so. The rest are closed unread.
_MAX_REFUSALS = 128
_FIRST_BYTES_S = 30
_REFUSAL_S = 5


class Activator:
    def __init__(self, host: str, reach: Callable[[Key, int], Awaitable[Link]]) -> None:
        self._host = host
        self._reach = reach
        self._berths: dict[int, Berth] = {}
        self._listeners: dict[int, asyncio.Server] = {}
        self._promised: dict[Key, int] = {}
        self._callers: dict[int, Caller] = {}
        self._admitted: Counter[Key] = Counter()

    @property
    def models(self) -> set[Key]:
        return {berth.model for berth in self._berths.values()}

    def waiting(self) -> dict[Key, int]:
        counts = Counter(dict.fromkeys(self.models, 0))
        for caller in self._callers.values():
            counts[caller.berth.model] += caller.waiting
        return counts

    def port_for(self, key: Key) -> int:
        """The one that the model has, or else a free one. Starting from its name, a freed port is not soon reused."""
        owners = {port: model for model, port in self._promised.items()}
        owners |= {port: berth.model for port, berth in self._berths.items()}
        start = zlib.crc32(str(key).encode()) % len(PORTS)
        held = (port for port, berth in self._berths.items() if berth.model == key)
        free = (port for port in chain(PORTS[start:], PORTS[:start]) if owners.get(port, key) == key)
        if (port := next(chain(held, free), None)) is None:
            raise LookupError(f"at most {len(PORTS)} models can have minReplicas 0")
        self._promised[key] = port
        return port

    async def open(self, berth: Berth) -> None:
        for stale in [each for each in self._berths.values() if each.model == berth.model and each.port != berth.port]:
            self.close(stale)
        is_new, self._berths[berth.port] = berth.port not in self._berths, berth
        if is_new:
            family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
            listener = socket.create_server((self._host, berth.port), family=family)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * CHUNK_BYTES)
            self._listeners[berth.port] = await asyncio.start_server(
                partial(self._accept, berth.port), sock=listener, limit=CHUNK_BYTES, backlog=MAX_CONNECTIONS
            )

    def close(self, berth: Berth) -> None:
        """Connections that it has go on."""
        self._promised.pop(berth.model, None)
        if berth.port in self._listeners and self._berths[berth.port].model == berth.model:
            del self._berths[berth.port]
            self._listeners.pop(berth.port).close()

    async def drain(self) -> None:
        if held := sum(self.waiting().values()):
            log.info("Stopping, once %d held requests have been answered", held)
        while any(caller.waiting or caller.is_joined for caller in self._callers.values()):
            await asyncio.sleep(0.1)

    async def _accept(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        berth = self._berths.get(port)
        if berth is None or len(self._callers) >= MAX_CONNECTIONS + _MAX_REFUSALS:
            writer.close()
            return
        key = berth.model
        reachings: list[asyncio.Task[Link]] = []

        def reach(pod_port: int) -> asyncio.Task[Link]:
            reachings.append(asyncio.ensure_future(self._reach(key, pod_port)))
            return reachings[-1]

        has_room = self._admitted[key] < MAX_CONNECTIONS_PER_MODEL and self._admitted.total() < MAX_CONNECTIONS
        caller = self._callers[id(writer)] = Caller(Link(reader, writer), berth, reach, is_admitted=has_room)
        self._admitted[key] += has_room
        try:
            with suppress(OSError, EOFError, H2Error):  # A caller that left, stalled or broke the protocol.
                async with asyncio.timeout(None if has_room else _REFUSAL_S):
                    await _attend(caller)
        finally:
            del self._callers[id(writer)]
            self._admitted -= {key: has_room}
            writer.close()
            for reaching in reachings:
                if not reaching.cancel() and not reaching.cancelled():
                    reaching.result().writer.close()


async def _attend(caller: Caller) -> None:
    first = b""
    async with asyncio.timeout(_FIRST_BYTES_S):
        while len(first) < len(http2.PREFACE) and http2.PREFACE.startswith(first):
            if not (more := await caller.link.reader.read(CHUNK_BYTES)):
                return
            first += more
    if first.startswith(http2.PREFACE):
        await http2.attend(caller, first.removeprefix(http2.PREFACE))
    else:
        await http1.attend(caller, first)
    await caller.take_leave()
