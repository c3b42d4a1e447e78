"""NVIDIA's perf_analyzer, unchanged. Only its counts are checked, and never its times."""

import os
import re
import subprocess

import pytest

from tests.serving.graphs import PAIR, write_graph
from tests.serving.server import Server
from tests.tools import tool

MODELS = ("arithmetic", "accumulate", "repeat")
NEGATE = "(float[N, 3] x) => (float[N, 3] y) { y = Neg(x) }"
REPEATS = '{"data": [{"VALUES": {"content": [4, 2], "shape": [2]}, "DELAYS_MS": {"content": [0, 0], "shape": [2]}}]}'


def analyze(server, model, protocol, *options):
    """It links to CUDA's runtime and to libb64, though it uses neither here."""
    libraries = [next(tool(name).parents[1].rglob(f"{name}.so.*")).parent for name in ("libb64", "libcudart")]
    address = server.grpc_address if protocol == "grpc" else server.url.removeprefix("http://")
    # Any three windows count as stable, since the machine is shared.
    windows = ["--measurement-mode=count_windows", "--measurement-request-count=20", "--stability-percentage=100000"]
    command = [tool("perf_analyzer"), "-m", model, "-i", protocol, "-u", address, *windows, *options]
    env = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}
    run = subprocess.run(command, env=env, cwd=server.folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    counts = {name.strip(): int(count) for name, count in re.findall(r"(?m)^ +([A-Za-z ]+) count: (\d+)", run.stdout)}
    assert min(counts["Request"], counts["Successful request"], counts["Execution"]) > 0, run.stdout
    return counts


@pytest.mark.parametrize("way", ["http", "grpc", "grpc --streaming"])
def test_an_ordinary_model(server, way):
    counts = analyze(server, "arithmetic", *way.split(), "-b", "2")
    assert counts["Inference"] == pytest.approx(2 * counts["Successful request"], abs=8)


def test_a_model_with_sequences(server):
    assert analyze(server, "accumulate", "grpc", "--streaming", "--sequence-length=3", "--concurrency-range=2")[
        "Sequence"
    ]


def test_a_decoupled_model(server):
    (server.folder / "repeats.json").write_text(REPEATS)
    assert analyze(server, "repeat", "grpc", "--streaming", "--input-data=repeats.json")["Request"] >= 20


def test_a_model_from_no_repository(started, tmp_path):
    graphs = write_graph(tmp_path / "negate.onnx", NEGATE), write_graph(tmp_path / "pair.onnx", PAIR)
    server = started(Server(tmp_path, *graphs)).ready()
    for counts in (
        analyze(server, "negate", "http", "-b", "2"),
        analyze(server, "pair", "grpc", "--shape=left:2,3", "--shape=right:2"),
    ):
        assert counts["Inference"] == pytest.approx(2 * counts["Successful request"], abs=8)
