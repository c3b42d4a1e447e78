"""Feed one model's workers from its queue, and act on what they report."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

from jitney.errors import ServingError, model_failed, unavailable
from jitney.scheduling.backlog import Backlog
from jitney.scheduling.estimates import Estimates
from jitney.scheduling.policy import next_batch
from jitney.scheduling.request import ROWS, Request, shape_of
from jitney.scheduling.streams import STREAM, Streams
from jitney.workers.messages import END, PART, Call, OutOfMemory, Report
from jitney.workers.process import Worker
from jitney_spec import Spec


@dataclass(eq=False)
class _Lane:
    """A worker and the batches that it holds: the one in the model and, at times, one before it and one after."""

    worker: Worker
    batches: deque[Sequence[Request]] = field(default_factory=deque)
    progressed: float = 0.0


class Dispatcher:
    def __init__(self, spec: Spec, on_batch: Callable[[int, float], None]) -> None:
        self.backlog = Backlog()
        self.streams = Streams(self.backlog, spec.batching.max_streams)
        self.estimates = Estimates(spec)
        self.may_retry = spec.batching.retry
        self._batching = spec.batching
        self._on_batch = on_batch
        self._lanes: dict[Worker, _Lane] = {}
        self._free: list[_Lane] = []
        """Those that can take a batch, with the last to have finished one first."""
        self._turn = 0
        self._wake_up: asyncio.Handle | None = None

    @property
    def workers(self) -> int:
        return len(self._lanes)

    @property
    def busy_workers(self) -> int:
        return sum(bool(lane.batches or self.streams.held_by(lane.worker)) for lane in self._lanes.values())

    def admit(self) -> None:
        """Raise unless there is room for another caller."""
        if len(self.backlog) >= self._batching.max_queue_size:
            raise unavailable(
                f"the queue is full, with {len(self.backlog)} requests; try again, or add replicas or workers"
            )

    def submit(self, request: Request) -> None:
        self.backlog.add(request)
        if self._free:
            self._dispatch()

    def worker_joined(self, worker: Worker) -> None:
        lane = self._lanes[worker] = _Lane(worker)
        self._free.append(lane)
        worker.on_report = partial(self._on_report, lane)
        self.estimates.limits.workers = self.workers
        self._dispatch()

    def worker_left(self, worker: Worker, cause: str) -> None:
        lane = self._lanes.pop(worker)
        self._free = [other for other in self._free if other is not lane]
        suspects = [request for batch in lane.batches for request in batch]
        error = model_failed(f"the model's worker {cause}")
        self.streams.worker_left(worker, error)
        # Each death costs a reload, so the suspects run one at a time and not in halves.
        self._retry([[request] for request in suspects], error)
        self._dispatch()

    def reload_failed(self) -> None:
        if not self._lanes:
            for request in list(self.backlog.open.values()):
                self.backlog.finish(request, unavailable("the model failed to load again; see the server's log"))

    def kill_hung_workers(self, now: float) -> None:
        limit = self._batching.hang_timeout or self._batching.timeout
        for lane in self._lanes.values():
            since = min([lane.progressed if lane.batches else now, *self.streams.silent_since(lane.worker)])
            if now - since > limit.seconds:
                self._free = [other for other in self._free if other is not lane]
                lane.worker.kill(because=f"was stopped after a call of over {limit} (batching.hangTimeout)")

    def _dispatch(self) -> None:
        backlog = self.backlog
        while self._free and (backlog.waiting or backlog.suspects):
            idle = [lane for lane in self._free if not lane.batches]
            if self.streams:
                idle.sort(key=lambda lane: len(self.streams.held_by(lane.worker)))
            now = monotonic()
            backlog.expire(now)
            if backlog.suspects:
                if not idle:  # A suspect gets a worker to itself, or another death would prove nothing.
                    return
                if group := backlog.still_open(backlog.suspects.popleft()):
                    self._send(idle[0], group, now, overlap=False)
            elif backlog.waiting and not self._send_best((idle or self._free)[0], len(idle) or 1, now):
                return

    def _send_best(self, lane: _Lane, free_workers: int, now: float) -> bool:
        waiting, estimates = self.backlog.waiting, self.estimates
        cost, limits = estimates.model.cost, estimates.limits
        turn = self._turn + 1
        run, hold_until = next_batch(list(waiting.values()), now, cost, limits, free_workers=free_workers, turn=turn)
        if hold_until is not None:
            if self._wake_up:
                self._wake_up.cancel()
            self._wake_up = asyncio.get_running_loop().call_later(max(hold_until - now, 0.001), self._dispatch)
            return False
        self._turn = turn
        for request in run:
            del waiting[request.id]
        self._send(lane, run, now, overlap=bool(waiting))
        return True

    def _send(self, lane: _Lane, run: Sequence[Request], now: float, *, overlap: bool) -> None:
        jobs = [(request.id, request.payload, request.deadline) for request in run]
        streams = run[0].kind is STREAM
        try:
            lane.worker.send((jobs, self.estimates.ask_after_s(*shape_of(run)) if overlap else None, streams))
        except OSError as error:  # No memory or no descriptor is left for a large batch.
            for request in run:
                self.backlog.finish(request, unavailable(f"the server is out of resources ({error}); try again"))
            return
        self._free.remove(lane)
        if streams:
            self.streams.started(run, lane.worker, now)
            return
        if not lane.batches:
            lane.progressed = now
        lane.batches.append(run)

    def _on_report(self, lane: _Lane, report: Report) -> None:
        events, call, free = report
        ran = self._close_batch(lane, call) if call else ()
        backlog = self.backlog
        if free:
            self._free.insert(0, lane)  # Its caches are the warmest.
        if backlog.waiting or backlog.suspects:
            self._dispatch()  # First, so that the worker is busy while the replies are written.

        for request_id, kind, value in events:
            if call is None:
                self.streams.on_event(request_id, kind, value)
            elif (request := backlog.open.get(request_id)) is None:
                continue
            elif kind == PART:
                request.parts.append(value)
            else:
                backlog.finish(request, None if kind == END else value)

        if call and ran:
            _, model_s, prepare_s, _, failure = call
            self._on_batch(ran[0].batch_rows, model_s)
            if not failure:
                self.estimates.succeeded(*shape_of(ran), model_s, prepare_s)

    def _close_batch(self, lane: _Lane, call: Call) -> Sequence[Request]:
        """Returns the requests that the model was called with."""
        started, model_s, _, skipped, failure = call
        ran = lane.batches.popleft()
        lane.progressed = started + model_s
        if skipped:
            ran = [request for request in ran if request.id not in skipped]
        rows = sum(map(ROWS, ran))
        for request in ran:
            request.started, request.model_s, request.batch_rows = started, model_s, rows
        if failure and ran:
            if isinstance(failure, OutOfMemory):
                self.estimates.ran_out_of_memory(*shape_of(ran))
            middle = len(ran) // 2
            self._retry([half for half in (ran[:middle], ran[middle:]) if half], failure)
        return ran

    def _retry(self, groups: Sequence[Sequence[Request]], error: ServingError) -> None:
        """Run each group again by itself. A request that failed with no other to blame gets the error."""
        again = self.may_retry and len(groups) > 1
        for group in reversed(groups):
            if again and not any(request.parts for request in group):
                self.backlog.suspects.appendleft(list(group))
            else:
                for request in group:
                    self.backlog.finish(request, error)
