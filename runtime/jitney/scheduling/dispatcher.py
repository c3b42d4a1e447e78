"""Feed one model's workers from its queue, and act on what they report."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import monotonic

from jitney.errors import model_failed
from jitney.scheduling import watchdog
from jitney.scheduling.backlog import Backlog
from jitney.scheduling.estimates import Estimates
from jitney.scheduling.lane import Lane
from jitney.scheduling.load import LoadMeter
from jitney.scheduling.policy import next_batch
from jitney.scheduling.request import Request, shape_of
from jitney.scheduling.retries import Retries
from jitney.scheduling.sequences import Sequences
from jitney.scheduling.streams import STREAM, Streams
from jitney.telemetry.metrics import Metrics
from jitney.workers.messages import ERROR, QUICK_S, Outcome, Report
from jitney.workers.process import Worker
from jitney_spec import Spec


class Dispatcher:
    def __init__(self, spec: Spec, metrics: Metrics) -> None:
        self.backlog = Backlog()
        self.streams = Streams(self.backlog, lambda held_s, parts: self.load.stream_ended(held_s, parts))
        self.sequences: Sequences | None = None
        self._metrics = metrics
        self._lanes: dict[Worker, Lane] = {}
        self._free: list[Lane] = []
        """Those that can take a batch, with the last to have finished one first."""
        self._turn = 0
        self._wake_up: asyncio.Handle | None = None
        self.configure(spec)

    def configure(self, spec: Spec) -> None:
        """Before any worker has joined."""
        self.estimates = Estimates(spec)
        self.load = LoadMeter(self.estimates, monotonic())
        self.retries = Retries(self.backlog, self.estimates, allowed=spec.batching.retry and not self.sequences)
        self._hang_timeout = spec.batching.hang_timeout or spec.batching.timeout

    @property
    def workers(self) -> int:
        return len(self._lanes)

    @property
    def busy_workers(self) -> int:
        return sum(map(self._is_busy, self._lanes.values()))

    def submit(self, request: Request) -> None:
        if not request.stream:
            self.load.offered(request.rows, request.size, request.arrived)
        self.backlog.add(request)
        if self._free:
            self.dispatch()

    def join(self, worker: Worker) -> None:
        lane = self._lanes[worker] = Lane(worker)
        self._free.append(lane)
        worker.on_report = partial(self._on_report, lane)
        self.estimates.limits.workers = self.workers
        self.dispatch()

    def leave(self, worker: Worker, cause: str) -> None:
        if (lane := self._lanes.pop(worker, None)) is None:
            return
        self._close(lane)
        lane.emptied.set()
        error = model_failed(f"the model's worker {cause}")
        if self.sequences:
            for request, loss in self.sequences.worker_left(worker, cause, self.backlog.waiting.values()):
                self.backlog.finish(request, loss)
        self.retries.worker_died(lane, error)
        self.streams.worker_left(worker, error)
        self.dispatch()

    async def retire(self, worker: Worker) -> None:
        if lane := self._lanes.get(worker):
            self._close(lane)
            await lane.emptied.wait()
            self.estimates.limits.workers = max(1, sum(not other.is_closed for other in self._lanes.values()))

    def tick(self, now: float, elapsed_s: float) -> None:
        for lane in list(self._lanes.values()):
            watchdog.cut_slow_readers(lane, self.backlog, now, elapsed_s)
            if watchdog.has_hung(lane, self.streams, self._hang_timeout, now):
                self._close(lane)
                lane.worker.kill(
                    because=f"was stopped after a call of over {self._hang_timeout} (batching.hangTimeout)"
                )
            elif lane.is_closed and not self._is_busy(lane):
                lane.emptied.set()
        if self.sequences:
            self.sequences.expire(now)
            self.dispatch()

    def dispatch(self) -> None:
        backlog = self.backlog
        while self._free and (backlog.waiting or backlog.trials):
            idle = [lane for lane in self._free if not lane.batches]
            if self.streams:
                idle.sort(key=lambda lane: len(self.streams.held_by(lane.worker)))
            now = monotonic()
            backlog.expire(now)
            if backlog.trials:
                if not idle:  # A suspect gets a worker to itself, or another death would prove nothing.
                    return
                if suspects := self.retries.batch_for(trial := backlog.trials.popleft()):
                    idle[0].trial = trial
                    self._send(idle[0], suspects, now, overlap=False)
            elif self.sequences:
                if not self._send_steps(self.sequences, idle, now):
                    return
            elif run := self._best(list(backlog.waiting.values()), len(idle) or 1, now):
                self._send((idle or self._free)[0], run, now, overlap=len(run) < len(backlog.waiting))
            else:
                return

    def _send_steps(self, sequences: Sequences, idle: list[Lane], now: float) -> bool:
        for lane in sorted(idle, key=lambda lane: sequences.held_by(lane.worker)):
            if run := self._best(sequences.runnable(self.backlog.waiting.values(), lane.worker), 1, now):
                sequences.started(run, lane.worker)
                self._send(lane, run, now, overlap=False)
                return True
        return False

    def _best(self, waiting: Sequence[Request], free_workers: int, now: float) -> Sequence[Request]:
        if not waiting:
            return ()
        cost, limits = self.estimates.model.cost, self.estimates.limits
        if (most_rows := self.retries.budget.most_rows) < limits.max_rows:
            limits = replace(limits, max_rows=int(most_rows))
        run, hold_until = next_batch(waiting, now, cost, limits, free_workers=free_workers, turn=self._turn + 1)
        if hold_until is None:
            self._turn += 1
        else:
            if self._wake_up:
                self._wake_up.cancel()
            self._wake_up = asyncio.get_running_loop().call_later(max(hold_until - now, 0.001), self.dispatch)
        return run

    def _send(self, lane: Lane, run: Sequence[Request], now: float, *, overlap: bool) -> None:
        worker, are_streams = lane.worker, run[0].kind is STREAM
        jobs = [(request.id, request.payload, request.deadline) for request in run]
        try:
            worker.send((jobs, self.estimates.ask_after_s(*shape_of(run)) if overlap else None, are_streams))
        except (OSError, RecursionError) as error:
            trial, lane.trial = lane.trial, None
            self.retries.not_sent(run, error, trial)
            return
        self._free.remove(lane)
        self.backlog.hand_over(run, worker)
        if self.streams:
            self.streams.started(run, worker, now)
        if are_streams:
            for request in run:
                request.started, request.batch_rows = now, 1
            return
        if not lane.batches:
            lane.progressed = now
        lane.batches.append(run)

    def _on_report(self, lane: Lane, report: Report) -> None:
        events, outcome, free = report
        backlog = self.backlog
        ran = self._close_batch(lane, outcome) if outcome else ()
        if free and not lane.is_closed:
            self._free.insert(0, lane)  # Its caches are the warmest.
        # A worker is best kept busy while its replies are written. But a very quick one would take the core that their
        # readers need, and then be idle long before the front is.
        if not outcome or outcome[1] >= QUICK_S:
            self.dispatch()
        for request_id, kind, value in events:
            request = backlog.open.get(request_id)
            if outcome is None or request is None or request.stream:
                if request and outcome is None:
                    lane.heard_from(request, monotonic())
                self.streams.on_event(request_id, kind, value)
            else:
                backlog.answer(request, value, failed=kind == ERROR)

        self.dispatch()
        if outcome and ran:
            _, model_s, prepare_s, _, failure = outcome
            rows, size = shape_of(ran)
            self._metrics.count_batch(rows, model_s, prepare_s)
            if not failure:
                self.estimates.succeeded(rows, size, model_s, prepare_s)
                self.retries.succeeded(rows, size)

    def _close_batch(self, lane: Lane, outcome: Outcome) -> Sequence[Request]:
        _, model_s, _, _, failure = outcome
        ran, trial, lane.trial = lane.close_batch(outcome), lane.trial, None
        if failure and ran:
            self.retries.failed(ran, failure, model_s, trial)
        elif trial:
            self.retries.acquitted(trial)
        return ran

    def _close(self, lane: Lane) -> None:
        lane.is_closed = True
        self._free = [other for other in self._free if other is not lane]

    def _is_busy(self, lane: Lane) -> bool:
        return bool(lane.batches or self.streams.held_by(lane.worker))
