"""The tests that need a CUDA device: `make test-runtime ARGS='-m gpu'`."""

import numpy as np
import onnxruntime
import pytest
import torch

from tests.serving.arrays import from_npy, npy_request
from tests.serving.graphs import PAIR, write_graph
from tests.serving.models.network import model
from tests.serving.pretrained import MINILM, TEXTS, embedded
from tests.serving.test_tensors import NETWORK, directly, rows

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]

ON_GPU = {"gpu": {"count": 1}}
GREEDY = """
import torch

class Greedy(torch.nn.Module):
    def forward(self, rows):
        fifth = torch.cuda.mem_get_info()[1] // 5
        torch.empty(len(rows) * fifth, dtype=torch.uint8, device=rows.device)
        return rows

model = Greedy()
"""


@pytest.mark.parametrize(
    ("runtime", "tolerance"),
    [({}, 1e-4), ({"compile": True}, 1e-4), ({"precision": "fp16"}, 0.01), ({"precision": "bf16"}, 0.05)],
)
def test_overlapping_copies_mix_up_no_rows(serve, runtime, tolerance):
    server = serve(NETWORK, runtime=runtime, batching={"maxBatchSize": 4096}, **ON_GPU).ready()
    assert "on cuda:0" in server.log
    arrays = [rows(1 + seed * 131 % 9000, seed) for seed in range(300)]
    for array, future in [(array, server.send(**npy_request(array))) for array in arrays]:
        assert np.abs(from_npy(future.result()) - directly(array)).max() < tolerance


@pytest.mark.parametrize("runtime", [{}, {"compile": True}, {"precision": "fp16"}])
def test_embeddings_match_the_cpus(serve, runtime):
    server = serve(MINILM, runtime=runtime, **ON_GPU).ready()
    assert (np.array(server.post({"inputs": TEXTS}).json()) * embedded()).sum(1).min() > 0.999


def test_a_batch_that_does_not_fit_is_halved(serve, tmp_path):
    (tmp_path / "model.py").write_text(GREEDY)
    assert np.array_equal(from_npy(serve("model.py", **ON_GPU).ready().post(**npy_request(rows(32)))), rows(32))


def test_a_worker_whose_cuda_is_broken_is_replaced(serve, tmp_path):
    (tmp_path / "model.py").write_text("import torch\nmodel = torch.nn.Embedding(10, 2)")
    server = serve("model.py", **ON_GPU).ready()
    assert server.post([[99]]).status_code == 500
    assert server.post([[1]]).status_code == 200
    assert server.metric("jitney_worker_restarts_total") == 1


def test_each_gpu_gets_a_worker(serve):
    count = torch.cuda.device_count()
    server = serve(NETWORK, gpu={"count": count}).ready()
    assert f"on {', '.join(f'cuda:{index}' for index in range(count))};" in server.log
    assert len(server.workers) == count


def test_onnx_runs_on_the_cuda_provider(serve, tmp_path):
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs onnxruntime-gpu in place of onnxruntime")
    server = serve(write_graph(tmp_path / "pair.onnx", PAIR), **ON_GPU).ready()
    assert server.post({"left": [[1, 2, 3]], "right": [2]}).json() == {"scaled": [[2, 4, 6]], "total": [12]}


def test_an_export_from_the_cpu_runs_on_the_gpu(serve, tmp_path):
    program = torch.export.export(model.eval(), (torch.zeros(2, 4),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, tmp_path / "model.pt2")
    reply = serve("model.pt2", **ON_GPU).ready().post(**npy_request(rows(5)))
    assert from_npy(reply) == pytest.approx(directly(rows(5)), abs=1e-4)
