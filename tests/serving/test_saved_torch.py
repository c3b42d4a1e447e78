"""Exports and TorchScript."""

import pickle

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from benchmarks.models.resnet import REPOSITORY, ResNet18
from tests.serving.arrays import from_npy, npy_request
from tests.serving.clients import Triton

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
IMAGES = torch.randn(7, 3, 64, 64, generator=torch.Generator().manual_seed(0))


class Mixer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding.from_pretrained(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))

    def forward(self, ids: torch.Tensor, weights: torch.Tensor, scale: float = 2.0):
        mixed = self.table(ids) * weights * scale
        return {"mixed": mixed, "total": mixed.sum(1)}


@pytest.fixture(scope="module")
def resnet():
    network = ResNet18()
    network.load_state_dict(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    return network.eval().requires_grad_(False)


def export(file, module, *arguments, **options):
    torch.export.save(torch.export.export(module, arguments, **options), file)


SAVERS = {
    "free.pt2": lambda file, net: export(file, net, IMAGES[:2], dynamic_shapes=[{0: torch.export.Dim("n", max=4)}]),
    "fixed.pt2": lambda file, net: export(file, net, IMAGES[:3]),
    "traced.pt": lambda file, net: torch.jit.trace(net, IMAGES[:1]).save(file),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_pretrained_network_answers_as_it_does_directly(serve, tmp_path, resnet, name):
    SAVERS[name](tmp_path / name, resnet)
    server, expected = serve(name).ready(), resnet(IMAGES).numpy()
    parts = [slice(0, 1), slice(1, 3), slice(0, 7)]
    for part in parts:
        assert from_npy(server.post(**npy_request(IMAGES[part].numpy()))) == pytest.approx(expected[part], abs=1e-3)
    for part, reply in [(part, server.send(**npy_request(IMAGES[part].numpy()))) for part in parts * 4]:
        assert from_npy(reply.result()) == pytest.approx(expected[part], abs=1e-3)

    wrong = server.post(**npy_request(np.zeros((1, 2, 64, 64))))
    assert wrong.status_code == 400
    assert "3, 64, 64]" in wrong.json()["message"]


@pytest.mark.parametrize("kind", ["export", "script"])
def test_several_inputs_and_outputs_keep_their_names(serve, tmp_path, kind):
    if kind == "script":
        torch.jit.script(Mixer()).save(tmp_path / "saved")
    else:
        rows = {0: torch.export.Dim("rows")}
        shapes = {"ids": rows, "weights": rows, "scale": None}
        with (tmp_path / "saved").open("wb") as file:
            export(
                file,
                Mixer(),
                torch.tensor([0, 1]),
                kwargs={"weights": torch.ones(2, 2), "scale": 2.0},
                dynamic_shapes=shapes,
            )
    server = serve("saved").ready()
    inputs = {"ids": np.array([1, 0]), "weights": np.float32([[1, 0], [0.5, 1]])}
    expected = {"mixed": [[6, 0], [1, 4]], "total": [6, 5]}
    assert server.post({name: array.tolist() for name, array in inputs.items()}).json() == expected
    for transport in ("http", "grpc"):
        with Triton(server, transport) as client:
            assert {name: array.tolist() for name, array in client.infer(inputs).items()} == expected
            assert [spec[0] for spec in client.metadata()["inputs"]] == ["ids", "weights"]


class Toucher:
    def __reduce__(self):
        return open, ("it-ran", "w")


@pytest.mark.parametrize("name", ["weights.pth", "model.pkl"])
def test_a_state_dict_or_a_pickle_is_refused_with_the_lines_that_export_it(launch, tmp_path, name):
    torch.save(Mixer().state_dict(), tmp_path / "weights.pth")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Toucher()))
    failure = launch(name).failure()
    assert f'torch.load("{name}")' in failure
    assert "torch.export.save(" in failure
    assert not (tmp_path / "it-ran").exists()
