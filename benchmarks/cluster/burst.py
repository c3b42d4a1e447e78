"""How soon a burst raises the count, and how soon the new replicas get their share from open connections."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import httpx

from benchmarks.cluster.namespace import DEPLOYMENTS, TINY, Namespace, until

_CLIENTS = 24
_REPLICAS = 3
_WATCH_S = 45


def run(namespace: Namespace, rounds: int) -> Iterator[str]:
    yield f"{_CLIENTS} clients, each on one connection, meet one idle replica that answers 20 requests a second.\n"
    yield "| Count raised, s | All replicas ready, s | All reconnected, s later | Times lowered | Failures |"
    yield "|---|---|---|---|---|"
    for _ in range(rounds):
        namespace.add_model(
            "model", {"model": TINY, "batching": {"maxBatchSize": 1}, "scaling": {"maxReplicas": _REPLICAS}}
        )
        until(lambda: namespace.says("model", "FollowingLoad"), every_s=0.5)
        yield _burst(namespace)
        namespace.remove_model("model")


def _burst(namespace: Namespace) -> str:
    url, stop = namespace.url("model"), threading.Event()
    failures: list[object] = []

    def call(client: httpx.Client) -> list[float]:
        """When it was told to make a new connection."""
        renewals = []
        with client:
            while not stop.is_set():
                try:
                    answer = client.post(url, content="hello").raise_for_status()
                    renewals += [time.time()] if answer.headers.get("connection") == "close" else []
                except httpx.HTTPError as error:
                    failures.append(error)
        return renewals

    counts = [1]

    def count(part: str, field: str) -> int:
        deployment = namespace.read(f"{DEPLOYMENTS}/model")
        counts.append(deployment["spec"]["replicas"])
        return int(deployment[part].get(field, 0))

    clients = [httpx.Client(timeout=60, trust_env=False) for _ in range(_CLIENTS)]
    with ThreadPoolExecutor(_CLIENTS) as threads:
        try:
            began = time.time()
            renewals = threads.map(call, clients)
            raised = until(lambda: count("spec", "replicas") > 1)
            ready = until(lambda: count("status", "readyReplicas") == _REPLICAS, every_s=0.1)
            until(lambda: count("spec", "replicas") and time.time() > ready + _WATCH_S, every_s=0.25)
        finally:
            stop.set()
    renewed_s = max(min((at - ready for at in each if at > ready), default=float("inf")) for each in renewals)
    lowered = sum(after < before for before, after in pairwise(counts))
    return f"| {raised - began:.1f} | {ready - began:.1f} | {renewed_s:.1f} | {lowered} | {len(failures)} |"
