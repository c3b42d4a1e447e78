"""The load generator: keep-alive HTTP on bare sockets and epoll, cheap enough to share cores with the server.

Requests are built beforehand and replies are only cut apart; they are parsed and checked once the clock has stopped.
"""

import re
import select
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from time import perf_counter

from benchmarks import BenchmarkError

SILENCE_LIMIT_S = 60
HEAD = re.compile(rb"\r\ncontent-length: *(\d+)(?:\r\n[^\r]+)*\r\n\r\n", re.IGNORECASE)


@dataclass(frozen=True)
class Timing:
    elapsed_s: float
    """From the first request to the last reply."""
    latencies_s: list[float]


def post(path: str, headers: Mapping[str, str], body: bytes) -> bytes:
    fields = {"Host": "127.0.0.1", **headers, "Content-Length": str(len(body))}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body


def body_of(reply: bytes) -> bytes:
    head, _, body = reply.partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200"):
        raise BenchmarkError(f"it answered {head.splitlines()[0].decode()}: {body[:300]!r}")
    return body


class Exchange:
    """A list of requests, their replies, and the connections that carry them, one request at a time each."""

    def __init__(self, port: int, requests: Sequence[bytes]) -> None:
        self.port = port
        self.requests = requests
        self.replies = [b""] * len(requests)
        self.latencies_s = [0.0] * len(requests)
        self.in_flight: dict[int, tuple[int, float]] = {}
        self.sockets: dict[int, socket.socket] = {}
        self.epoll = select.epoll()

    def connect(self) -> int:
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sockets[connection.fileno()] = connection
        self.epoll.register(connection, select.EPOLLIN)
        return connection.fileno()

    def send(self, fd: int, index: int, since: float) -> None:
        self.in_flight[fd] = index, since
        self.sockets[fd].sendall(self.requests[index])

    def receive(self, timeout_s: float) -> Iterator[int]:
        """Reads what has arrived, and yields each connection whose reply is now whole."""
        events = self.epoll.poll(timeout_s)
        if not events and timeout_s == SILENCE_LIMIT_S:
            raise BenchmarkError(f"it left {len(self.in_flight)} requests unanswered for {SILENCE_LIMIT_S} s")
        for fd, _ in events:
            data = self.sockets[fd].recv(65536)
            if fd not in self.in_flight:  # The server has closed a connection that stood idle.
                self.sockets.pop(fd).close()
                continue
            if not data:
                raise BenchmarkError("it closed a connection without answering")
            index, since = self.in_flight[fd]
            reply = self.replies[index] = self.replies[index] + data
            head = HEAD.search(reply)
            if head and len(reply) >= head.end() + int(head[1]):
                self.latencies_s[index] = perf_counter() - since
                del self.in_flight[fd]
                yield fd

    def close(self) -> None:
        for connection in self.sockets.values():
            connection.close()
        self.epoll.close()


def closed_loop(port: int, requests: Sequence[bytes], connections: int) -> tuple[Timing, list[bytes]]:
    """Each connection sends the next request as soon as it has its reply, until every request is answered."""
    with closing(Exchange(port, requests)) as exchange:
        fds = [exchange.connect() for _ in range(connections)]
        unsent = iter(range(len(requests)))
        started = perf_counter()
        for fd, first in zip(fds, unsent, strict=False):
            exchange.send(fd, first, perf_counter())
        while exchange.in_flight:
            for fd in exchange.receive(SILENCE_LIMIT_S):
                if (index := next(unsent, None)) is not None:
                    exchange.send(fd, index, perf_counter())
        return Timing(perf_counter() - started, exchange.latencies_s), exchange.replies


def open_loop(port: int, requests: Sequence[bytes], arrivals_s: Sequence[float]) -> tuple[Timing, list[bytes]]:
    """Each request leaves at its time, on a new connection if none is free.

    Latency counts from that time and not from the send, so a client that falls behind hides none of the wait.
    """
    with closing(Exchange(port, requests)) as exchange:
        exchange.connect()
        started = perf_counter()
        for index, arrival_s in enumerate(arrivals_s):
            due = started + arrival_s
            while (wait_s := due - perf_counter()) > 0:
                select.select([exchange.epoll], [], [], wait_s)  # epoll's own timeout is in whole milliseconds.
                list(exchange.receive(0))
            # The oldest free connection stays in use, so it is never one that the server is about to close.
            free = next((fd for fd in exchange.sockets if fd not in exchange.in_flight), None)
            exchange.send(exchange.connect() if free is None else free, index, due)
        while exchange.in_flight:
            list(exchange.receive(SILENCE_LIMIT_S))
        return Timing(perf_counter() - started, exchange.latencies_s), exchange.replies
