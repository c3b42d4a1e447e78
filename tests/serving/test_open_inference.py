import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, deserialize_bytes_tensor

from tests.serving.clients import TRANSPORTS, Triton, arrays_of, check_openapi, grpcurl
from tests.serving.graphs import PAIR, write_graph
from tests.serving.puppet import Puppet
from tests.serving.server import MODELS, ROOT, Server, eventually
from tests.serving.test_tensors import directly, rows

INPUTS = {"left": np.float32([[1, 2, 3], [0, 0, 1]]), "right": np.int64([2, 3])}
OUTPUTS = {"scaled": [[2, 4, 6], [0, 0, 3]], "total": [12, 3]}
LEFT = {"name": "left", "datatype": "FP32", "shape": [1, 3], "data": [1, 2, 3]}
RIGHT = {"name": "right", "datatype": "INT64", "shape": [1], "data": [2]}


def as_lists(arrays):
    return {name: array.tolist() for name, array in arrays.items()}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Three models in one server: an ONNX graph, a Python class and a torch module."""
    folder = tmp_path_factory.mktemp("server")
    server = Server(folder, write_graph(folder / "pair.onnx", PAIR), MODELS / "echo.py", MODELS / "network.py")
    yield server.ready()
    server.stop()


@pytest.fixture(params=TRANSPORTS)
def triton(server, request):
    with Triton(server, request.param) as client:
        yield client


def test_health_and_metadata(triton):
    client = triton.client
    assert (client.is_server_live(), client.is_server_ready()) == (True, True)
    assert [client.is_model_ready(*name) for name in (["pair"], ["pair", "1"], ["pair", "2"], ["x"])] == [1, 1, 0, 0]
    assert "binary_tensor_data" in str(client.get_server_metadata())
    assert triton.metadata() == {
        "inputs": [("left", "FP32", [-1, 3]), ("right", "INT64", [-1])],
        "outputs": [("scaled", "FP32", [-1, 3]), ("total", "FP32", [-1])],
    }


def test_an_onnx_model_gives_all_outputs_or_those_asked_for(triton):
    assert as_lists(triton.infer(INPUTS)) == OUTPUTS
    assert as_lists(triton.infer(INPUTS, ["total"], model_version="1", priority=1)) == {"total": [12, 3]}


def test_a_torch_module_takes_its_input_under_any_name(triton):
    triton.model = "network"
    assert triton.metadata() == {"inputs": [("input", "FP32", [-1, 4])], "outputs": [("output", "FP32", [-1, 3])]}
    assert triton.infer({"input__0": rows(70)}, ["output"])["output"] == pytest.approx(directly(rows(70)), abs=1e-5)


def test_a_python_model_gets_every_datatype_and_the_requests_details(triton):
    triton.model = "echo"
    dtypes = ("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "float32", "float64")
    arrays = {dtype: np.arange(6).reshape(1, 2, 3).astype(dtype) for dtype in dtypes}
    arrays |= {"text": np.array([["né".encode(), b""]], object), "empty": np.zeros(0, np.float32)}
    outputs = triton.infer(arrays, [*arrays, "request"], request_id="7", parameters={"k": 3}, headers={"x-team": "a"})
    assert json.loads(outputs.pop("request").item()) == {"id": "7", "parameters": {"k": 3}, "team": "a"}
    assert {name: (array.dtype, array.tolist()) for name, array in outputs.items()} == {
        name: (array.dtype, array.tolist()) for name, array in arrays.items()
    }


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_binary_tensors_carry_what_json_cannot(server, transport):
    arrays = {"half": np.float16([0.1]), "raw": np.array([b"\xff\x00"], object), "large": np.full(700_000, 0.1)}
    compression = {"request_compression_algorithm" if transport == "http" else "compression_algorithm": "gzip"}
    with Triton(server, transport, "echo") as client:
        outputs = client.infer(arrays, arrays, **compression)
    assert all(np.array_equal(outputs[name], array) for name, array in arrays.items())


def test_batch_mates_get_the_outputs_that_each_asked_for(serve, tmp_path):
    server = serve(write_graph(tmp_path / "m.onnx", PAIR), batching={"maxBatchSize": 4, "maxDelay": "50s"}).ready()

    def ask(output):
        with Triton(server, "grpc") as client:
            return as_lists(client.infer(INPUTS, [output]))

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(ask, OUTPUTS)) == [{name: values} for name, values in OUTPUTS.items()]
    assert server.metric("jitney_batch_size_count") == 1
    assert server.metric("jitney_requests_total", code="200") == 2


@pytest.mark.parametrize(
    ("change", "options", "statuses", "message"),
    [
        ({"left": np.float32([[1, 2]] * 2)}, {}, "400 INVALID_ARGUMENT", "float32 of shape [-1, 3]"),
        ({"left": np.int32([[1, 2, 3]] * 2)}, {}, "400 INVALID_ARGUMENT", "the model takes float32"),
        ({"extra": np.int32([1])}, {}, "400 INVALID_ARGUMENT", "the model takes left, right"),
        ({}, {"outputs": ["sum"]}, "400 INVALID_ARGUMENT", "it gives scaled, total"),
        ({}, {"sequence_id": 5}, "400 INVALID_ARGUMENT", "keeps no state"),
        ({}, {"model_version": "2"}, "404 NOT_FOUND", "only version 1"),
        ({}, {"timeout": 1}, "504 DEADLINE_EXCEEDED", "timed out"),
    ],
)
def test_an_error_has_the_transports_status_and_the_cause(triton, change, options, statuses, message):
    with pytest.raises(InferenceServerException) as caught:
        triton.infer(INPUTS | change, **options)
    assert caught.value.status().removeprefix("StatusCode.") in statuses.split()
    assert message in caught.value.message()


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "send an object"),
        ({}, "inputs: Field required"),
        ({"inputs": [{**LEFT, "data": [1, 2]}, RIGHT]}, "left has 2 values, and its shape [1, 3] needs 3"),
        ({"inputs": [{**LEFT, "data": ["1", "2", "3"]}, RIGHT]}, "left takes only numbers"),
        ({"inputs": [{**LEFT, "datatype": "float"}, RIGHT]}, "use one of BOOL"),
        ({"inputs": [LEFT, LEFT]}, "two inputs named 'left'"),
        ({"inputs": [{**LEFT, "data": None, "parameters": {"binary_data_size": 12}}]}, "that many bytes"),
        (
            {"inputs": [LEFT, RIGHT], "outputs": [{"name": "total", "parameters": {"shared_memory_region": "r"}}]},
            "not offer",
        ),
    ],
)
def test_a_malformed_document_gets_400_in_the_protocols_shape(server, document, message):
    reply = server.client.post(f"{server.url}/v2/models/pair/infer", json=document)
    assert reply.status_code == 400
    assert message in reply.json()["error"]


def test_any_model_has_a_config_statistics_and_a_place_in_the_index(triton):
    as_json = {"as_json": True} if "grpc" in type(triton.client).__module__ else {}
    triton.infer(INPUTS)
    config = triton.client.get_model_config("network", **as_json)
    config = config.get("config", config)
    assert (config["max_batch_size"], list(map(int, config["input"][0]["dims"]))) == (32, [4])
    assert ("dynamic_batching" in config, config["input"][0]["data_type"]) == (True, "TYPE_FP32")
    eventually(
        lambda: triton.client.get_inference_statistics("pair", **as_json)["model_stats"][0].get("inference_count")
    )
    index = triton.client.get_model_repository_index(**as_json)
    assert [model["name"] for model in (index["models"] if as_json else index)] == ["echo", "network", "pair"]


def test_any_output_can_be_asked_for_as_classes(server):
    document = {"inputs": [LEFT, RIGHT], "outputs": [{"name": "scaled", "parameters": {"classification": 2}}]}
    [output] = server.client.post(f"{server.url}/v2/models/pair/infer", json=document).json()["outputs"]
    assert (output["shape"], output["data"]) == ([1, 2], ["6.000000:2", "4.000000:1"])


def test_nested_data_flat_json_and_a_bare_body_all_work(server):
    def post(path, **request):
        return server.client.post(f"{server.url}/v2/models/{path}", **request)

    reply = post("pair/infer", json={"id": "a", "inputs": [{**LEFT, "data": [[1, 2, 3]]}, RIGHT]})
    assert reply.json()["id"] == "a"
    assert reply.json()["outputs"][1] == {"name": "total", "datatype": "FP32", "shape": [1], "data": [12]}
    assert reply.headers["jitney-batch-size"] == "1"

    generated = post("pair/generate", json={"left": [[1, 2, 3]], "right": 2}).json()
    assert generated == {"model_name": "pair", "model_version": "1", "scaled": [2, 4, 6], "total": 12}

    bare = post("network/infer", content=rows(2).tobytes(), headers={"inference-header-content-length": "0"})
    raw = bare.content[int(bare.headers["inference-header-content-length"]) :]
    assert np.frombuffer(raw, np.float32) == pytest.approx(directly(rows(2)).ravel(), abs=1e-5)


def over_grpc(server, method, message):
    with grpc.insecure_channel(server.grpc_address) as channel:
        return channel.unary_unary(method).with_call(message, timeout=60)


def test_over_grpc_a_model_sees_the_id_that_its_caller_is_given(server):
    request = service_pb2.ModelInferRequest(model_name="echo").SerializeToString()
    reply, call = over_grpc(server, "/inference.GRPCInferenceService/ModelInfer", request)
    [details] = deserialize_bytes_tensor(service_pb2.ModelInferResponse.FromString(reply).raw_output_contents[0])
    assert json.loads(details)["id"] == dict(call.trailing_metadata())["x-request-id"]


@pytest.mark.parametrize(
    "method",
    [
        "/inference.GRPCInferenceService/ModelInfer",
        "/inference.GRPCInferenceService/ModelReady",
        "/org.pytorch.serve.grpc.inference.InferenceAPIsService/Predictions",
    ],
)
def test_a_message_that_is_not_protobuf_is_the_callers_fault(server, method):
    with pytest.raises(grpc.RpcError, match="is not a valid") as refusal:
        over_grpc(server, method, b"\xff")
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_grpc_stream_answers_any_model_and_outlives_an_error(server):
    with Triton(server, "grpc") as client:
        messages = client.open_stream()
        client.send({"left": INPUTS["left"]})
        assert "takes left, right" in messages.get(timeout=60)[1].message()
        client.send(INPUTS, request_id="b")
        result, _ = messages.get(timeout=60)
    assert (result.get_response().id, as_lists(arrays_of(result))) == ("b", OUTPUTS)
    assert result.get_response().parameters["triton_final_response"].bool_param


def test_kserves_clients_work(server):
    """In a process of their own, since their protobuf names clash with tritonclient's."""
    command = [sys.executable, ROOT / "tests/serving/kserve_client.py", server.url, server.grpc_address]
    answers = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert answers == {way: {"well": [True] * 3, "outputs": OUTPUTS} for way in ("json", "binary", "grpc")}


def test_grpcurl_finds_the_services_by_reflection_and_calls_them(server):
    assert {"inference.GRPCInferenceService", "grpc.health.v1.Health"} <= set(grpcurl(server, "list").split())
    assert "ModelStreamInfer" in grpcurl(server, "describe", "inference.GRPCInferenceService")
    assert "NotFound" in grpcurl(server, "grpc.health.v1.Health/Check", data={"service": "other"})
    typed = {"name": "x", "datatype": "FP32", "shape": [1, 4], "contents": {"fp32_contents": [1, 2, 3, 4]}}
    reply = grpcurl(
        server, "inference.GRPCInferenceService/ModelInfer", data={"model_name": "network", "inputs": [typed]}
    )
    assert json.loads(reply)["outputs"] == [{"name": "output", "datatype": "FP32", "shape": ["1", "3"]}]


def test_grpc_health_follows_readiness(started, tmp_path):
    (tmp_path / "hold-load").touch()
    server = started(Puppet(tmp_path))
    assert json.loads(grpcurl(server, "grpc.health.v1.Health/Check")) == {"status": "NOT_SERVING"}
    (tmp_path / "hold-load").unlink()
    assert (
        json.loads(grpcurl(server.ready(), "grpc.health.v1.Health/Check", data={"service": "m"}))["status"] == "SERVING"
    )


def test_a_drain_answers_grpc_requests_and_does_not_wait_for_an_idle_stream(serve, tmp_path):
    server = serve(write_graph(tmp_path / "m.onnx", PAIR), batching={"maxDelay": "2s", "timeout": "1h"}).ready()
    with Triton(server, "grpc") as client:
        messages = client.open_stream()
        client.send(INPUTS)
        eventually(lambda: server.metric("jitney_in_flight") or not messages.empty())
        server.process.terminate()
        assert as_lists(arrays_of(messages.get(timeout=60)[0])) == OUTPUTS
        assert server.process.wait(60) == 0


def test_the_openapi_document_is_true(server):
    check_openapi(server)
