"""One model's Prometheus metrics.

prometheus_client writes them out, but they are counted in plain attributes. Its own metric types take a lock and
scan their buckets on each update, which for a small model is a fifth of the cost of a request.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_ROWS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)


class Levels(NamedTuple):
    """What is read when the metrics are scraped."""

    queue_depth: int
    load: float
    latency_target_s: float
    worker_restarts: int


class _Histogram:
    def __init__(self, name: str, description: str, bounds: Sequence[float]) -> None:
        self._name, self._description = name, description
        self._bounds = [float(bound) for bound in bounds]
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0

    def observe(self, value: float) -> None:
        self._counts[bisect_left(self._bounds, value)] += 1
        self._sum += value

    def family(self, model: str) -> Metric:
        family = HistogramMetricFamily(self._name, self._description, labels=["model"])
        bounds = [*map(str, self._bounds), "+Inf"]
        family.add_metric([model], list(zip(bounds, accumulate(self._counts), strict=True)), self._sum)
        return family


class Metrics(Collector):
    def __init__(self, model: str, levels: Callable[[], Levels]) -> None:
        self.in_flight = 0
        self._model = model
        self._levels = levels
        self._requests: defaultdict[int, int] = defaultdict(int, {200: 0})
        self._rows = 0
        self._request_s = _Histogram("jitney_request_duration_seconds", "From arrival to answer.", _SECONDS)
        self._queue_s = _Histogram("jitney_queue_duration_seconds", "From arrival to the model's call.", _SECONDS)
        self._batch_s = _Histogram("jitney_batch_duration_seconds", "One call to the model.", _SECONDS)
        self._batch_rows = _Histogram("jitney_batch_size", "Rows in one call to the model.", _ROWS)

    def count_request(self, status: int, rows: int, total_s: float, queue_s: float | None) -> None:
        self._requests[status] += 1
        self._rows += rows
        self._request_s.observe(total_s)
        if queue_s is not None:
            self._queue_s.observe(queue_s)

    def count_batch(self, rows: int, model_s: float) -> None:
        self._batch_rows.observe(rows)
        self._batch_s.observe(model_s)

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("jitney_requests", "Requests, by HTTP status.", labels=["model", "code"])
        for status, count in sorted(self._requests.items()):
            requests.add_metric([self._model, str(status)], count)
        yield requests

        levels = self._levels()
        counter, gauge = CounterMetricFamily, GaugeMetricFamily
        for kind, name, value, description in (
            (counter, "jitney_rows", self._rows, "Rows that the model answered."),
            (counter, "jitney_worker_restarts", levels.worker_restarts, "Workers started to replace another."),
            (gauge, "jitney_queue_depth", levels.queue_depth, "Requests waiting for a worker."),
            (gauge, "jitney_in_flight", self.in_flight, "Requests waiting or running."),
            (gauge, "jitney_load", levels.load, "Busy workers and waiting batches per worker, over 10 seconds."),
            (gauge, "jitney_latency_target_seconds", levels.latency_target_s, "The latency target in force."),
        ):
            family = kind(name, description, labels=["model"])
            family.add_metric([self._model], value)
            yield family

        for histogram in (self._request_s, self._queue_s, self._batch_s, self._batch_rows):
            yield histogram.family(self._model)


class AllMetrics(Collector):
    """Several models' metrics, with each family once, as the text format demands."""

    def __init__(self, models: Iterable[Metrics]) -> None:
        self._models = list(models)

    def collect(self) -> Iterator[Metric]:
        for first, *others in zip(*(model.collect() for model in self._models), strict=True):
            first.samples += [sample for family in others for sample in family.samples]
            yield first
