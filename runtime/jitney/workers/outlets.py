"""A worker's end of the requests that are answered in parts. Each runs only a few parts ahead of its reader."""

import threading
from contextlib import suppress
from typing import Any

from jitney.errors import ServingError
from jitney.workers.channel import Channel
from jitney.workers.messages import END, ERROR, PART, STREAM_WINDOW, Event, Grant

_CANCELLATIONS_KEPT = 4096


class Outlet:
    __slots__ = ("_outlets", "cancelled", "credit", "has_sent", "is_closed", "request")

    def __init__(self, request: int, outlets: "Outlets") -> None:
        self.request = request
        self.credit = STREAM_WINDOW
        self.cancelled = self.has_sent = self.is_closed = False
        self._outlets = outlets

    def send(self, answer: Any) -> None:
        with self._outlets.changed:
            self._outlets.changed.wait_for(lambda: self.credit or self.cancelled or self.is_closed)
            if self.cancelled or self.is_closed:
                return
            self.credit -= 1
            self.has_sent = True
        self._outlets.report((self.request, PART, answer))

    def end(self, error: ServingError | None = None) -> None:
        if self.close():
            self._outlets.report((self.request, ERROR, error) if error else (self.request, END, None))

    def close(self) -> bool:
        """Send nothing more, not even an end. False if it was closed already."""
        was_open, self.is_closed = not self.is_closed, True
        if was_open:
            self._outlets.by_request.pop(self.request, None)
        if not self.credit:
            self._outlets.wake()
        return was_open


class Outlets:
    def __init__(self, reports: Channel) -> None:
        self.by_request: dict[int, Outlet] = {}
        self.cancelled: dict[int, None] = {}
        """The latest requests to be cancelled, since that word can overtake the request itself."""
        self.changed = threading.Condition()
        self._reports = reports

    def open(self, request: int) -> Outlet:
        outlet = self.by_request[request] = Outlet(request, self)
        if request in self.cancelled:
            self._cancel(request)
        return outlet

    def on_grant(self, grant: Grant) -> None:
        with self.changed:
            if grant.parts is None:
                self.cancelled[grant.request] = None
                self._cancel(grant.request)
                if len(self.cancelled) > _CANCELLATIONS_KEPT:
                    del self.cancelled[next(iter(self.cancelled))]
            elif outlet := self.by_request.get(grant.request):
                outlet.credit += grant.parts
            self.changed.notify_all()

    def cancel_all(self) -> None:
        for request in list(self.by_request):
            self._cancel(request)
        self.wake()

    def wake(self) -> None:
        with self.changed:
            self.changed.notify_all()

    def report(self, event: Event) -> None:
        with suppress(ConnectionError):
            self._reports.send(([event], None, False))

    def _cancel(self, request: int) -> None:
        if outlet := self.by_request.pop(request, None):
            outlet.cancelled = True
