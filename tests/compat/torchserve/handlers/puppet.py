"""A function handler, which does what each request's JSON says."""

import json
import os
import time
from pathlib import Path

from ts.metrics.dimension import Dimension
from ts.metrics.metric_type_enum import MetricTypes
from ts.utils.util import PredictionException

RESULTS = {
    "bytes": b"\x00\xff",
    "bytearray": bytearray(b"\x01\xfe"),
    "text": "d\xe9j\xe0",
    "object": {"a": [1, None], "\xe9": float("nan")},
    "set": {1},
}
loads = []


def handle(data, context):
    if data is None:
        loads.append(context.model_name)
        return None
    orders = [row.get("body") or json.loads(row["data"]) for row in data]
    results = [obey(order, index, context) for index, order in enumerate(orders)]
    return {"tuple": tuple(results), "longer": [*results, 0]}.get(orders[0].get("as"), results)


def shout(data, context):
    return data and [row["body"].upper() for row in data]


def obey(order, index, context):
    if "gate" in order:
        Path(order["gate"] + ".reached").touch()
        while not Path(order["gate"]).exists():
            time.sleep(0.01)
    if "exit" in order:
        os._exit(1)
    if "refuse" in order:
        raise PredictionException("not today", order["refuse"])
    if "raise" in order:
        raise MemoryError if order["raise"] == "memory" else ValueError(order["raise"])
    if "status" in order:
        context.set_response_status(order["status"], "As asked", index)
    if "type" in order:
        context.set_response_content_type(index, order["type"])
    for name, value in order.get("headers", {}).items():
        context.set_response_header(index, name, value)
    if "measure" in order:
        metrics = context.metrics
        metrics.add_counter("Fares", order["measure"], index, [Dimension("Route", "harbour")])
        metrics.add_size("Luggage", order["measure"], index, "kB", [])
        metrics.add_metric("Wait", order["measure"], "s", index, [], MetricTypes.HISTOGRAM)
    return RESULTS.get(order.get("return"), {"loads": loads})
