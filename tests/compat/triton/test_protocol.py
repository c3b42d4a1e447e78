"""What a client sees of a repository: its metadata, inference, errors, generate and statistics."""

import json

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http

from tests.compat.triton.clients import Client, nv_inference, text
from tests.serving.server import events, eventually

MODELS = ("arithmetic", "echo", "versioned")
INPUTS = {"LEFT": np.float32([[1, 5, 3], [0, 0, 1]]), "RIGHT": np.float32([[1, 1, 1], [4, 2, 0]])}
OUTPUTS = {"DIFFERENCE": [[0, 4, 2], [-4, -2, 1]], "SUM": [[2, 6, 4], [4, 2, 1]]}
BAD_INPUT = ("400", "INVALID_ARGUMENT")
ALONE = {"sequence_start": True, "sequence_end": True}


def post(server, path, document=None, **options):
    return server.client.post(f"{server.url}/v2/{path}", json=document, **options)


def test_health_and_metadata(client):
    assert (client.client.is_server_live(), client.client.is_server_ready()) == (True, True)
    assert (client.client.is_model_ready("arithmetic"), client.client.is_model_ready("absent")) == (True, False)
    needed = {"binary_tensor_data", "classification", "model_configuration", "sequence", "statistics"}
    assert needed <= set(client.document("get_server_metadata")["extensions"])
    assert client.document("get_model_metadata", "arithmetic")["platform"] == "python"
    client.model = "arithmetic"
    assert client.metadata() == {
        "inputs": [("LEFT", "FP32", [-1, 3]), ("RIGHT", "FP32", [-1, 3])],
        "outputs": [("SUM", "FP32", [-1, 3]), ("DIFFERENCE", "FP32", [-1, 3])],
    }


def test_the_config_has_numbers_and_every_default(server):
    config = server.get("/v2/models/arithmetic/config").json()
    tensor = {"data_type": "TYPE_FP32", "dims": [3], "is_shape_tensor": False, "is_non_linear_format_io": False}
    input_ = {**tensor, "format": "FORMAT_NONE", "allow_ragged_batch": False, "optional": False}
    group = {"gpus": [], "secondary_devices": [], "profile": [], "passive": False, "host_policy": ""}
    assert config == {
        "name": "arithmetic",
        "platform": "",
        "backend": "python",
        "runtime": "",
        "version_policy": {"latest": {"num_versions": 1}},
        "max_batch_size": 8,
        "input": [{"name": "LEFT", **input_}, {"name": "RIGHT", **input_}],
        "output": [
            {"name": "SUM", "label_filename": "labels.txt", **tensor},
            {"name": "DIFFERENCE", "label_filename": "", **tensor},
        ],
        "batch_input": [],
        "batch_output": [],
        "optimization": {
            "priority": "PRIORITY_DEFAULT",
            "input_pinned_memory": {"enable": True},
            "output_pinned_memory": {"enable": True},
            "gather_kernel_buffer_threshold": 0,
            "eager_batching": False,
        },
        "instance_group": [{"name": "arithmetic", "kind": "KIND_CPU", "count": 1, **group}],
        "default_model_filename": "model.py",
        "cc_model_filenames": {},
        "metric_tags": {},
        "parameters": {},
        "model_warmup": [],
    }


def test_grpc_carries_the_whole_config(grpc):
    config = grpc.client.get_model_config("versioned").config
    assert config.sequence_batching.oldest.max_candidate_sequences == 1
    assert (config.version_policy.latest.num_versions, list(config.output[0].dims)) == (2, [2])


def test_a_model_with_no_config_completes_its_own(server):
    config = server.get("/v2/models/echo/config").json()
    assert (config["backend"], config["max_batch_size"], len(config["input"])) == ("python", 4, 13)
    assert config["dynamic_batching"]["preferred_batch_size"] == [4]


def test_a_request_gets_the_declared_outputs_or_those_that_it_names(client):
    outputs = client.run("arithmetic", INPUTS)
    assert (outputs, list(outputs)) == (OUTPUTS, ["SUM", "DIFFERENCE"])
    assert list(client.run("arithmetic", INPUTS, ["DIFFERENCE", "SUM"])) == ["SUM", "DIFFERENCE"]
    assert client.run("arithmetic", INPUTS, ["SUM"]) == {"SUM": OUTPUTS["SUM"]}


@pytest.mark.parametrize("transport", ["http", "http-json", "grpc"])
def test_every_type_goes_both_ways(server, transport):
    numbers = {"BOOL": "bool", "FP32": "f4", "FP64": "f8"} | ({} if transport == "http-json" else {"FP16": "f2"})
    numbers |= {f"{kind}{bits}": f"{kind.lower()}{bits}" for kind in ("INT", "UINT") for bits in (8, 16, 32, 64)}
    arrays = {f"TYPE_{name}": np.arange(6).reshape(2, 3).astype(dtype) for name, dtype in numbers.items()}
    arrays["TYPE_STRING"] = text("né", "").reshape(2, 1)
    with Client(server, transport) as client:
        client.model = "echo"
        outputs = client.infer(arrays, arrays)
    assert {name: (a.dtype, a.tolist()) for name, a in outputs.items()} == {
        name: (a.dtype, a.tolist()) for name, a in arrays.items()
    }


def test_json_carries_infinity_out(server):
    inputs = [
        tritonclient.http.InferInput(name, [1, 3], "FP32").set_data_from_numpy(np.float32([[np.inf, 1, 2]]))
        for name in INPUTS
    ]
    wanted = [tritonclient.http.InferRequestedOutput("SUM", binary_data=False)]
    with Client(server, "http") as client:
        assert client.client.infer("arithmetic", inputs, outputs=wanted).as_numpy("SUM").tolist() == [[np.inf, 2, 4]]


def test_classification_gives_the_best_scores_with_their_labels(client):
    api = tritonclient.grpc if client.is_grpc else tritonclient.http
    inputs = [api.InferInput(name, [2, 3], "FP32").set_data_from_numpy(array) for name, array in INPUTS.items()]
    wanted = [api.InferRequestedOutput("SUM", class_count=2), api.InferRequestedOutput("DIFFERENCE", class_count=1)]
    result = client.client.infer("arithmetic", inputs, outputs=wanted)
    assert result.as_numpy("SUM").tolist() == [
        [b"6.000000:1:birch", b"4.000000:2:cedar"],
        [b"4.000000:0:ash", b"2.000000:1:birch"],
    ]
    assert result.as_numpy("DIFFERENCE").tolist() == [[b"4.000000:1"], [b"1.000000:2"]]


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ({"LEFT": INPUTS["LEFT"]}, {}),
        (INPUTS | {"OTHER": INPUTS["LEFT"]}, {}),
        (INPUTS | {"LEFT": INPUTS["LEFT"].astype("f8")}, {}),
        (INPUTS | {"LEFT": INPUTS["LEFT"][:, :2]}, {}),
        (INPUTS | {"LEFT": INPUTS["LEFT"][:1]}, {}),
        ({name: array[0] for name, array in INPUTS.items()}, {}),
        ({name: np.zeros((9, 3), "f4") for name in INPUTS}, {}),
        (INPUTS, {"outputs": ["UNDECLARED"]}),
    ],
    ids=["missing", "unknown", "type", "shape", "unequal rows", "no rows", "too many rows", "output"],
)
def test_a_request_that_does_not_fit_the_config_is_refused(client, inputs, options):
    assert client.refusal("arithmetic", inputs, **options)[0] in BAD_INPUT


def test_the_policy_picks_the_versions_and_the_highest_is_the_default(client):
    def answering(version):
        return client.run("versioned", {"X": np.int32([0])}, model_version=version, sequence_id=1, **ALONE)["STAMP"][0]

    assert [answering(version) for version in ("", "9", "10")] == [b"10", b"9", b"10"]
    assert client.refusal("versioned", {"X": np.int32([0])}, model_version="2")[0] in ("404", "NOT_FOUND")
    assert client.document("get_model_metadata", "versioned")["versions"] == ["9", "10"]


def test_the_index_lists_each_version(client):
    index = client.document("get_model_repository_index")
    listed = [(one["name"], one["version"], one["state"]) for one in (index["models"] if client.is_grpc else index)]
    versions = [("arithmetic", "1"), ("echo", "1"), ("versioned", "9"), ("versioned", "10")]
    assert listed == [(*version, "READY") for version in versions]


def test_statistics_and_metrics_count_requests_rows_and_calls(server, client):
    def counts():
        [stats] = client.document("get_inference_statistics", "arithmetic")["model_stats"]
        parts = (stats["inference_stats"][part] for part in ("success", "queue", "compute_infer"))
        numbers = [stats.get("inference_count"), stats.get("execution_count"), *(part.get("count") for part in parts)]
        names = ("count", "exec_count", "request_success")
        metrics = [nv_inference(server, name, "arithmetic") for name in names]
        return np.array([*(int(number or 0) for number in numbers), *metrics])

    before = counts()
    client.run("arithmetic", INPUTS)
    eventually(lambda: (counts() - before).tolist() == [2, 1, 1, 1, 1, 2, 1, 1])
    [stats] = server.get("/v2/models/arithmetic/stats").json()["model_stats"]
    assert stats["inference_stats"]["success"]["ns"] > stats["inference_stats"]["compute_infer"]["ns"] > 0
    assert 2 in [batches["batch_size"] for batches in stats["batch_stats"]]
    assert len(server.get("/v2/models/stats").json()["model_stats"]) == 4


def test_generate_takes_flat_json_and_adds_the_batch_axis(server):
    document = {"LEFT": [1, 2, 3], "RIGHT": [1, 1, 1], "id": "a", "temperature": 0.5}
    expected = {"id": "a", "model_name": "arithmetic", "model_version": "1", "SUM": [2, 3, 4], "DIFFERENCE": [0, 1, 2]}
    assert post(server, "models/arithmetic/generate", document).json() == expected
    assert list(map(json.loads, events(post(server, "models/arithmetic/generate_stream", document)))) == [expected]
    assert post(server, "models/echo/generate", {"TYPE_STRING": "one"}).json()["TYPE_STRING"] == "one"
    assert post(server, "models/arithmetic/generate", document | {"LEFT": [1, 2]}).status_code == 400


@pytest.mark.parametrize(
    ("method", "path", "body", "triton", "jitney"),
    [
        ("POST", "models/absent/infer", "{}", 404, 404),
        ("GET", "models/arithmetic/infer", "", 405, 405),
        ("GET", "models/absent/ready", "", 400, 404),
        ("GET", "models/absent/stats", "", 400, 404),
        ("POST", "models/arithmetic/infer", "{", 500, 400),
        ("POST", "repository/models/arithmetic/unload", "", 503, 404),
        ("GET", "systemsharedmemory/status", "", 200, 404),
        ("GET", "logging", "", 200, 404),
    ],
)
def test_statuses_off_the_usual_path(server, method, path, body, triton, jitney):
    reply = server.client.request(method, f"{server.url}/v2/{path}", content=body)
    assert reply.status_code == server.pick(triton=triton, jitney=jitney)
