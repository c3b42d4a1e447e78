import base64
import io
import select
import socket

import numpy as np
import pytest
import transformers
from huggingface_hub import InferenceClient
from PIL import Image

from tests.serving.clients import Triton
from tests.serving.pretrained import folder

RESNET = "hf://microsoft/resnet-50"
FRACTAL = Image.effect_mandelbrot((320, 240), (-2, -1.2, 1, 1.2), 40)
PICTURES = [Image.merge("RGB", [FRACTAL, FRACTAL.rotate(90), FRACTAL.rotate(180)]), Image.radial_gradient("L")]


def png(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def server(shared):
    return shared(RESNET)


@pytest.fixture(scope="module")
def expected():
    pipeline = transformers.pipeline("image-classification", folder(RESNET), device="cpu")
    return [[{**one, "score": pytest.approx(one["score"], abs=1e-4)} for one in pipeline(image)] for image in PICTURES]


def test_labels_are_the_pipelines_however_the_image_comes(server, expected, query):
    server.query = query
    files = list(map(png, PICTURES))
    encoded = [base64.b64encode(file).decode() for file in files]
    assert [reply.result().json() for reply in [server.send(content=file) for file in files * 3]] == expected * 3
    assert server.post({"inputs": encoded}).json() == expected
    assert server.post(files={"file": ("a.png", files[0], "image/png")}).json() == expected[0]
    assert server.post(content=encoded[0]).json() == expected[0]


def test_the_hubs_client_and_tritons_work(server, expected):
    client = InferenceClient(server.predictions_url)
    for options, count in (({}, 5), ({"top_k": 2}, 2)):
        found = client.image_classification(png(PICTURES[0]), **options)
        assert [{"label": one.label, "score": one.score} for one in found] == expected[0][:count]
    with Triton(server, "grpc") as triton:
        labels = triton.infer({"image": np.array(list(map(png, PICTURES)), object)})["label"]
    assert labels.tolist() == [[one["label"].encode() for one in row] for row in expected]


def test_a_url_or_a_path_in_a_request_is_never_opened(server):
    PICTURES[0].save(server.folder / "cat.png")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in ("cat.png", str(server.folder / "cat.png"), f"http://127.0.0.1:{listener.getsockname()[1]}/a.png"):
            reply = server.post({"inputs": name})
            assert reply.status_code == 400
            assert "opens no URL or path" in reply.json()["message"]
        assert select.select([listener], [], [], 0)[0] == []


def test_onnxruntime_gives_the_same_labels(serve, expected):
    server = serve(RESNET, runtime={"engine": "onnxruntime"}).ready()
    assert [server.post(content=png(image)).json() for image in PICTURES] == expected
