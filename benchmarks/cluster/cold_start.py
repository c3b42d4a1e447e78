"""Where the time goes between a request to a sleeping model and its answer."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import Any

import httpx

from benchmarks.cluster.namespace import PODS, TINY, Namespace, until

_DISTILBERT = {"uri": "pvc://models/sentiment"}
_EXPORTED = {"runtime": {"engine": "onnxruntime"}}
_MODELS: dict[str, dict[str, Any]] = {
    "a Python file": {"model": TINY},
    "DistilBERT, torch": {"model": _DISTILBERT},
    "DistilBERT, onnxruntime": {"model": _DISTILBERT, **_EXPORTED},
    "the same, with `model.cache`": {"model": _DISTILBERT | {"cache": {"claimName": "cache"}}, **_EXPORTED},
}
_STAGES = ("Request to pod made", "To server listening", "To model ready", "To answer", "Total")


def run(namespace: Namespace, rounds: int) -> Iterator[str]:
    for name, folder in (("models", ""), ("cache", "cache")):
        _claim(namespace, name, f"{os.environ['JITNEY_TEST_MODELS']}/{folder}")
    yield f"| Median seconds of {rounds} wakes | {' | '.join(_STAGES)} |"
    yield "|---" * (len(_STAGES) + 1) + "|"
    for title, spec in _MODELS.items():
        namespace.add_model("model", spec | {"scaling": {"minReplicas": 0, "scaleToZeroAfter": "2s"}})
        wakes = [_wake(namespace) for _ in range(rounds)]
        yield f"| {title} | {' | '.join(f'{median(stage):.2f}' for stage in zip(*wakes, strict=True))} |"
        namespace.remove_model("model")


def _wake(namespace: Namespace) -> list[float]:
    until(lambda: namespace.says("model", "Sleeping") and not namespace.pods("model"), every_s=0.5)
    url = namespace.url("model")
    with httpx.Client(timeout=600, trust_env=False) as client, ThreadPoolExecutor() as threads:
        sent = time.time()
        made = threads.submit(until, lambda: namespace.pods("model"))
        client.post(url, content="What a fine film").raise_for_status()
        answered = time.time()

    log = f"{PODS.format(namespace.name)}/{namespace.pods('model')[0]['metadata']['name']}/log"
    lines = namespace.api.get(log, params={"timestamps": "true"}).text.splitlines()
    listening, ready = (
        next(datetime.fromisoformat(line.split()[0]).timestamp() for line in lines if words in line)
        for words in ("Listening on", "Ready: ")
    )
    stages = pairwise([sent, made.result(), listening, ready, answered])
    return [*(end - start for start, end in stages), answered - sent]


def _claim(namespace: Namespace, name: str, path: str) -> None:
    shape, size = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}, {"storage": "1Gi"}
    volume = f"{namespace.name}-{name}"
    namespace.create("/api/v1/persistentvolumes", volume, spec=shape | {"capacity": size, "hostPath": {"path": path}})
    wanted = shape | {"resources": {"requests": size}, "volumeName": volume}
    namespace.create("/api/v1/namespaces/{}/persistentvolumeclaims", name, spec=wanted)
