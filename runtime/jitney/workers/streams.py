"""A worker's streams. Each has a thread, so a generator that waits, or whose reader is slow, holds up no other."""

import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import Any

from jitney.formats.interface import Predictor
from jitney.workers import failures
from jitney.workers.channel import Channel
from jitney.workers.messages import END, ERROR, PART, STREAM_WINDOW, Event, Grant, Job


class _Credit:
    """How many more parts a stream may send."""

    def __init__(self) -> None:
        self._parts = threading.Semaphore(STREAM_WINDOW)
        self._revoked = False

    def give(self, parts: int | None) -> None:
        self._revoked |= parts is None
        self._parts.release(parts or 1)

    def take(self) -> bool:
        return self._parts.acquire() and not self._revoked


class Streams:
    def __init__(self, reports: Channel, predictor: Predictor, enter_thread: Callable[[], None]) -> None:
        self._reports = reports
        self._predictor = predictor
        self._enter_thread = enter_thread
        self._credits: dict[int, _Credit] = {}
        if predictor.signature.streams:
            threading.Thread(target=self._read_grants, daemon=True).start()

    def start(self, jobs: Iterable[Job]) -> None:
        for request, payload, _ in jobs:
            self._credits[request] = _Credit()
            threading.Thread(target=self._run, args=(request, payload), daemon=True).start()

    def _read_grants(self) -> None:
        with suppress(EOFError):
            while True:
                grant: Grant = self._reports.receive()
                if credit := self._credits.get(grant.request):
                    credit.give(grant.parts)

    def _run(self, request: int, payload: Any) -> None:
        last: Event = (request, END, None)
        about_input = True
        try:
            self._enter_thread()
            item = self._predictor.prepare(payload)
            about_input = False
            with closing(self._predictor.stream(item, payload)) as parts:
                while self._credits[request].take() and (part := next(parts, last)) is not last:
                    if about_input := isinstance(part, BaseException):  # As in a slot of `predict`.
                        raise part
                    self._send((request, PART, self._predictor.finish(part, payload)))
        except BaseException as error:
            failures.exit_if_cuda_is_broken(error)
            last = (request, ERROR, failures.logged(error, about_input=about_input))
        del self._credits[request]
        self._send(last)

    def _send(self, event: Event) -> None:
        with suppress(ConnectionError):
            self._reports.send(([event], None, False))
