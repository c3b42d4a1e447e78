"""A server for the model beside this file."""

import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import yaml

from benchmarks import BenchmarkError
from benchmarks.client import post
from benchmarks.processes import ProcessTree, end_all
from benchmarks.servers.launch import free_port
from jitney_spec.resource import API_VERSION, KIND

MODELS = {
    "no cost": {},
    "1 ms a row": {"row_s": 0.001},
    "20 ms a batch": {"batch_s": 0.02},
}


@contextmanager
def served(parameters: Mapping[str, float]) -> Iterator[tuple[int, list[psutil.Process]]]:
    """Yields the port and the processes, once the model is ready."""
    with TemporaryDirectory() as folder:
        file, log, port = Path(folder, "model.yaml"), Path(folder, "server.log"), free_port()
        spec = {"model": {"uri": str(Path(__file__).with_name("model.py")), "parameters": dict(parameters)}}
        file.write_text(
            yaml.safe_dump({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "m"}, "spec": spec})
        )
        command = [Path(sys.executable).with_name("jitney"), "serve", file, "--port", str(port), "--grpc-port", "0"]
        server = ProcessTree(list(map(str, command)), os.environ, log)
        try:
            while not re.search("Ready: ", log.read_text()):
                if server.root.poll() is not None:
                    raise BenchmarkError(f"the server did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield port, [server.front, *server.front.children()]
        finally:
            end_all([server])


def request(body: bytes, media_type: str = "text/plain", **headers: str) -> bytes:
    return post("/predictions/m", {"Content-Type": media_type, **headers}, body)


def status_of(reply: bytes) -> int:
    return int(reply[9:12])
