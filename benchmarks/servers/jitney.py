"""jitney, as a user starts it: one YAML file that sets nothing but `workers` and `engine`."""

from functools import partial
from typing import Any

import yaml

from benchmarks import ROOT
from benchmarks.client import post
from benchmarks.entries import JITNEY_HF
from benchmarks.servers.launch import Launch, Site, free_port
from jitney_spec.names import API_VERSION, KIND

HF_URI = "hf://sentence-transformers/all-MiniLM-L6-v2"


def resource(site: Site) -> dict[str, Any]:
    entry = site.entry
    uri = HF_URI if entry.server == JITNEY_HF else str(ROOT / "benchmarks" / "models" / f"{site.workload.model}.py")
    spec: dict[str, dict[str, Any]] = {"model": {"uri": uri}, "runtime": {}}
    if entry.workers > 1:
        spec["runtime"]["workers"] = entry.workers
    if entry.engine:
        spec["runtime"]["engine"] = entry.engine
    if site.device == "cuda":
        spec["gpu"] = {"count": 1}
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "model"}, "spec": spec}


def launch(site: Site) -> Launch:
    port = free_port()
    file = site.folder / "model.yaml"
    file.write_text(yaml.safe_dump(resource(site)))
    return Launch(
        command=[site.environment / "bin" / "jitney", "serve", file, "--port", str(port), "--grpc-port", "0"],
        port=port,
        ready_path="/v2/health/ready",
        request=partial(post, "/predictions/model", {"Content-Type": site.workload.media_type}),
    )
