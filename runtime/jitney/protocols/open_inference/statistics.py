"""Each model's counts and times, as Triton reports them: to its clients, and to Prometheus."""

from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client.core import Metric

from jitney.formats.triton.signature import TakesRequests
from jitney.hosting.catalog import Catalog
from jitney.protocols.open_inference.metadata import in_order
from jitney.scheduling.service import Service
from jitney.telemetry.metrics import Totals


def statistics(catalog: Catalog, name: str, version: str) -> list[dict[str, Any]]:
    """With no version, of each of the model's; with no name either, of every model."""
    if not name:
        return list(map(_of_model, in_order(catalog)))
    named = catalog.find(name, version)
    return list(map(_of_model, [named] if version else in_order(catalog.versions(name).values())))


def collect(catalog: Catalog) -> Iterator[Metric]:
    """Only for Triton models, whose dashboards and alerts know these names."""
    services = [service for service in in_order(catalog) if isinstance(service.signature, TakesRequests)]
    for name, (description, value) in _METRICS.items() if services else ():
        # prometheus_client would add _total to a counter's name.
        family = Metric(f"nv_inference_{name}", description, "gauge" if name.startswith("pending") else "unknown")
        for service in services:
            family.add_sample(family.name, {"model": service.name, "version": service.version}, value(service))
        yield family


def _of_model(service: Service) -> dict[str, Any]:
    totals = service.metrics.totals
    succeeded, prepare_s = _succeeded(totals), totals.prepare_s / (totals.batches or 1)
    return {
        "name": service.name,
        "version": service.version,
        "last_inference": round(totals.last_request * 1e3),
        "inference_count": totals.rows,
        "execution_count": totals.batches,
        "inference_stats": {
            "success": _duration(succeeded, totals.request_s - totals.failed_request_s),
            "fail": _duration(_failed(totals), totals.failed_request_s),
            "queue": _duration(succeeded, totals.queue_s),
            "compute_input": _duration(succeeded, totals.prepare_s),
            "compute_infer": _duration(succeeded, totals.request_model_s),
            "compute_output": _duration(succeeded, 0),
            "cache_hit": _duration(0, 0),
            "cache_miss": _duration(0, 0),
        },
        "batch_stats": [
            {
                "batch_size": rows,
                "compute_input": _duration(batches.count, batches.count * prepare_s),
                "compute_infer": _duration(batches.count, batches.seconds),
                "compute_output": _duration(batches.count, 0),
            }
            for rows, batches in sorted(totals.batches_by_rows.items())
        ],
    }


def _duration(count: int, seconds: float) -> dict[str, int]:
    return {"count": count, "ns": max(round(seconds * 1e9), 0)}


def _succeeded(totals: Totals) -> int:
    return sum(count for status, count in totals.requests.items() if status < 400)


def _failed(totals: Totals) -> int:
    return sum(totals.requests.values()) - _succeeded(totals)


def _microseconds(part: str) -> Callable[[Service], float]:
    return lambda service: int(_of_model(service)["inference_stats"][part]["ns"]) // 1000


_METRICS: dict[str, tuple[str, Callable[[Service], float]]] = {
    "request_success": ("Requests that were answered.", lambda service: _succeeded(service.metrics.totals)),
    "request_failure": ("Requests that failed.", lambda service: _failed(service.metrics.totals)),
    "count": ("Rows that were answered.", lambda service: service.metrics.totals.rows),
    "exec_count": ("Calls to the model.", lambda service: service.metrics.totals.batches),
    "request_duration_us": ("From arrival to answer, summed.", _microseconds("success")),
    "queue_duration_us": ("From arrival to the model's call, summed.", _microseconds("queue")),
    "compute_input_duration_us": ("Preparing batches, summed.", _microseconds("compute_input")),
    "compute_infer_duration_us": ("In the model, summed over requests.", _microseconds("compute_infer")),
    "compute_output_duration_us": ("Always 0: it is not measured apart.", _microseconds("compute_output")),
    "pending_request_count": ("Requests waiting for a worker.", lambda service: len(service.dispatcher.backlog)),
}
