"""A worker's loop: receive a batch, prepare it, call the model, answer.

A lone batch takes these steps on one thread, with no hand-over to slow it. When others are waiting, the next batch is
prepared and the last one answered on two helper threads, so that the model goes from one call straight into the next.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic
from typing import Any, NoReturn

from jitney.errors import ServingError
from jitney.formats.interface import Predictor
from jitney.workers import failures
from jitney.workers.channel import Channel
from jitney.workers.messages import END, ERROR, FREE, PART, Call, Event, Job
from jitney.workers.streams import Streams
from jitney.workers.threads import Governor

log = logging.getLogger(__name__)

_NOT_COLLATED = object()


class _Work:
    """A batch on its way through the steps. `jobs` and `items` hold only the requests that are still in it."""

    collated: Any = _NOT_COLLATED
    results: Sequence[Any] = ()
    failure: ServingError | None = None
    started = prepare_s = model_s = 0.0

    def __init__(self, ask_after_s: float | None) -> None:
        self.ask_after_s = ask_after_s
        self.jobs: list[Job] = []
        self.items: list[Any] = []
        self.events: list[Event] = []
        self.skipped: list[int] = []


class Pipeline:
    def __init__(
        self, orders: Channel, reports: Channel, predictor: Predictor, enter_thread: Callable[[], None]
    ) -> None:
        self._orders = orders
        self._reports = reports
        self._predictor = predictor
        self._streams = Streams(reports, predictor, enter_thread)
        self._governor = None if predictor.signature.streams else Governor()
        self._helpers = ThreadPoolExecutor(2, "jitney", initializer=enter_thread)

    def run(self) -> NoReturn:
        """Raises `EOFError` when the front has gone."""
        upcoming: Future[_Work] | None = None
        answering: Future[None] | None = None
        while True:
            work = upcoming.result() if upcoming else self._receive()
            if work.ask_after_s is None:
                upcoming = None
                self._predict(work)
            else:
                returned = threading.Event()
                upcoming = self._helpers.submit(self._receive_early, work.ask_after_s, returned)
                self._predict(work)
                returned.set()

            if answering:
                answering.result()  # Calls are reported in order.
            if upcoming:
                answering = self._helpers.submit(self._answer, work, free=False)
            else:
                answering = None
                self._answer(work, free=True)
            if self._governor:
                self._governor.observe(work.model_s)
            del work  # Or an idle worker would hold its last batch's memory.

    def _receive_early(self, after_s: float, returned: threading.Event) -> _Work:
        returned.wait(after_s)
        self._reports.send(FREE)
        return self._receive()

    def _receive(self) -> _Work:
        while True:
            jobs, ask_after_s, streams = self._orders.receive()
            if not streams:
                break
            self._streams.start(jobs)
            self._reports.send(FREE)
        received = monotonic()
        work = _Work(ask_after_s)
        for job in jobs:
            try:
                work.items.append(self._predictor.prepare(job[1]))
                work.jobs.append(job)
            except BaseException as error:
                work.events.append((job[0], ERROR, failures.logged(error, about_input=True)))
                work.skipped.append(job[0])
        self._collate(work)
        work.prepare_s = monotonic() - received
        return work

    def _collate(self, work: _Work) -> None:
        try:
            work.collated = self._predictor.collate(work.items) if work.items else _NOT_COLLATED
        except BaseException as error:
            work.collated = _NOT_COLLATED
            self._fail(work, error)

    def _predict(self, work: _Work) -> None:
        work.started = now = monotonic()
        # A batch can outstay a deadline while it is prepared, or while the call before it runs long.
        if expired := [job[0] for job in work.jobs if job[2] <= now]:
            work.skipped += expired
            work.items = [item for item, job in zip(work.items, work.jobs, strict=True) if job[2] > now]
            work.jobs = [job for job in work.jobs if job[2] > now]
            self._collate(work)
        if work.collated is _NOT_COLLATED:
            return
        try:
            work.results = self._predictor.predict(work.collated)
        except BaseException as error:
            self._fail(work, error)
        work.model_s = monotonic() - now

    def _fail(self, work: _Work, error: BaseException) -> None:
        failures.exit_if_cuda_is_broken(error)
        if len(work.jobs) == 1:
            work.failure = failures.logged(error)
        else:
            work.failure = failures.for_caller(error)
            log.warning("A batch of %d requests failed: %s", len(work.jobs), work.failure)

    def _answer(self, work: _Work, *, free: bool) -> None:
        events = work.events
        for (request, payload, _), result in zip(work.jobs, work.results, strict=False):
            if isinstance(result, BaseException):
                events.append((request, ERROR, failures.logged(result, about_input=True)))
                continue
            try:
                events += ((request, PART, self._predictor.finish(result, payload)), (request, END, None))
            except BaseException as error:
                events.append((request, ERROR, failures.logged(error)))
        call: Call = (work.started, work.model_s, work.prepare_s, work.skipped, work.failure)
        self._reports.send((events, call, free))
