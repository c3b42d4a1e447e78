"""What a thousand models cost the operator. They are suspended, so that they fit one node."""

import re
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.cluster.namespace import DEPLOYMENTS, MODELS, SERVICES, Namespace, until

_COUNT = 1000
_QUIET_S = 60
_LEASE = "/apis/coordination.k8s.io/v1/leases"
_WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="(?:inferencemodels|deployments|services|events|secrets|apiservices)".*'
    r'verb="(?:APPLY|PATCH|POST|PUT|DELETE)".*\} (\S+)$',
    re.MULTILINE,
)


def run(namespace: Namespace, _rounds: int) -> Iterator[str]:
    began = time.time()
    for number in range(_COUNT):
        namespace.add_model(f"model-{number}", {"model": {"uri": "hf://org/name"}, "suspend": True})
    created = time.time()

    def is_settled() -> bool:
        models = namespace.read(MODELS)["items"]
        return all(each.get("status", {}).get("conditions", [{}])[0].get("reason") == "Suspended" for each in models)

    reconciled = until(is_settled, every_s=3)
    assert all(len(namespace.read(kind)["items"]) == _COUNT for kind in (DEPLOYMENTS, SERVICES))
    until(lambda: _writes_within(namespace, 10) == 0)  # Kubernetes' own controllers are slower to settle.
    writes = _writes_within(namespace, _QUIET_S)

    yield f"| Models | Created in, s | Reconciled after, s | Leader's peak, MB | Writes in a quiet {_QUIET_S} s |"
    yield "|---|---|---|---|---|"
    figures = (_COUNT, created - began, reconciled - began, _peak_bytes(namespace) / 1e6, writes)
    yield f"| {' | '.join(f'{figure:,.0f}' for figure in figures)} |"


def _writes_within(namespace: Namespace, seconds: float) -> int:
    def total() -> int:
        return sum(int(float(count)) for count in _WRITES.findall(namespace.api.get("/metrics").text))

    before = total()
    assert before, "the API server's metrics have changed their form"
    time.sleep(seconds)
    return total() - before


def _peak_bytes(namespace: Namespace) -> int:
    leases: list[Any] = namespace.read(_LEASE, fieldSelector="metadata.name=jitney-operator")["items"]
    pod = ["--namespace", leases[0]["metadata"]["namespace"], leases[0]["spec"]["holderIdentity"]]
    peaks = subprocess.check_output(["kubectl", "exec", *pod, "--", "sh", "-c", "grep -h VmHWM /proc/[0-9]*/status"])
    return max(int(line.split()[1]) for line in peaks.splitlines()) * 1024
