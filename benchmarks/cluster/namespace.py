"""A namespace of the benchmark's own, read through a proxy so that polling costs little."""

import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx

from benchmarks import BenchmarkError

MODELS = "/apis/jitney.dev/v1alpha1/namespaces/{}/inferencemodels"
DEPLOYMENTS = "/apis/apps/v1/namespaces/{}/deployments"
SERVICES = "/api/v1/namespaces/{}/services"
PODS = "/api/v1/namespaces/{}/pods"

_SLEEPER = """
import socket, time
class Model:
    def __init__(self, context): pass
    def predict(self, batch):
        time.sleep(0.05)
        return [socket.gethostname()] * len(batch)
"""
TINY = {"uri": "configmap://tiny"}
"""A model that imports nothing, takes 50 ms a call, and answers with its pod's name."""


def until(check: Callable[[], object], every_s: float = 0.02, patience_s: float = 600) -> float:
    """When it came true."""
    deadline = time.time() + patience_s
    while not check():
        if time.time() > deadline:
            raise BenchmarkError(f"Gave up after {patience_s:g} s. `kubectl describe im` would say why.")
        time.sleep(every_s)
    return time.time()


@dataclass(frozen=True)
class Namespace:
    name: str
    api: httpx.Client

    def read(self, path: str, **query: str) -> Any:
        return self.api.get(path.format(self.name), params=query).raise_for_status().json()

    def create(self, path: str, name: str, **fields: Any) -> None:
        self.api.post(path.format(self.name), json={"metadata": {"name": name}, **fields}).raise_for_status()

    def add_model(self, name: str, spec: dict[str, Any]) -> None:
        self.create(MODELS, name, apiVersion="jitney.dev/v1alpha1", kind="InferenceModel", spec=spec)

    def remove_model(self, name: str) -> None:
        self.api.delete(f"{MODELS.format(self.name)}/{name}").raise_for_status()
        until(lambda: not self.pods(name), every_s=0.5)

    def says(self, name: str, reason: str) -> bool:
        return json.dumps(reason) in json.dumps(self.read(f"{MODELS}/{name}").get("status"))

    def pods(self, name: str) -> Any:
        return self.read(PODS, labelSelector=f"jitney.dev/model={name}")["items"]

    def url(self, name: str) -> str:
        return f"http://{self.read(f'{SERVICES}/{name}')['spec']['clusterIP']}/predictions/{name}"


@contextmanager
def own_namespace() -> Iterator[Namespace]:
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(["kubectl", "proxy", f"--unix-socket={folder}/api"], stdout=subprocess.PIPE) as proxy,
        httpx.Client(
            transport=httpx.HTTPTransport(uds=f"{folder}/api"), base_url="http://localhost", timeout=60
        ) as api,
    ):
        try:
            assert proxy.stdout
            proxy.stdout.readline()
            namespace = Namespace(f"jitney-bench-{uuid.uuid4().hex[:6]}", api)
            namespace.create("/api/v1/namespaces", namespace.name)
            namespace.create("/api/v1/namespaces/{}/configmaps", "tiny", data={"model.py": _SLEEPER})
            yield namespace
            api.delete(f"/api/v1/namespaces/{namespace.name}")
        finally:
            proxy.terminate()
