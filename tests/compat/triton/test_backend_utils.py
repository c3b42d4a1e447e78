"""What a model sees of its server, through triton_python_backend_utils."""

import json

import numpy as np
import pytest

from tests.compat.triton.clients import text
from tests.serving.server import eventually

MODELS = ("probe", "arithmetic", "repeat", "accumulate")
ROW = "np.float32([[1, 2, 3]])"
ADD = f"call('arithmetic', ['SUM'], LEFT={ROW}, RIGHT={ROW})"
REPEAT = "call('repeat', ['VALUE'], VALUES=np.int32([4, 2]), DELAYS_MS=np.uint32([0, 1]))"


def code(expression):
    return {"CODE": text(expression)}


def test_initialize_gets_its_arguments_as_text(server, grpc):
    args, folder = grpc.evaluate("args"), server.folder / "models" / "probe"
    config = json.loads(args.pop("model_config"))
    assert config == server.get("/v2/models/probe/config").json()
    assert config["parameters"] == {"colour": {"string_value": "green"}}
    assert args == {
        "model_name": "probe",
        "model_version": "1",
        "model_repository": str(folder),
        "model_instance_kind": "CPU",
        "model_instance_name": "probe_0",
        "model_instance_device_id": "0",
    }
    places = grpc.evaluate("[pb_utils.get_model_dir(), os.getcwd(), sibling.WHERE]")
    assert places == [str(folder / "1"), str(server.folder), "beside the model"]


def test_a_request_tells_its_details(client):
    details = (
        "[request.request_id(), request.correlation_id(), request.flags(), request.timeout(), request.parameters()]"
    )
    assert client.evaluate(details) == ["", 0, 0, 0, "{}"]
    parameters = {"k": 3, "on": True, "name": "x"}
    *rest, given = client.evaluate(details, request_id="a", sequence_id=7, timeout=1, priority=2, parameters=parameters)
    assert (rest, json.loads(given)) == (["a", 7, 0, 1], parameters)
    wanted = "sorted(request.requested_output_names() & {'VALUE', 'NUMBERS'})"
    assert (client.evaluate(wanted), client.evaluate(wanted, outputs=["VALUE"])) == (["NUMBERS", "VALUE"], ["VALUE"])


def test_an_optional_input_is_absent_or_reshaped(client):
    extra = "pb_utils.get_input_tensor_by_name(request, 'EXTRA')"
    assert client.evaluate(extra) is None
    assert client.evaluate(f"{extra}.shape()", {"EXTRA": np.zeros((3, 4), "i8")}) == [3, 2, 2]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("[(t := pb_utils.Tensor('a', np.zeros((2, 3)))).name(), t.shape(), t.is_cpu()]", ["a", [2, 3], True]),
        ("np.from_dlpack(pb_utils.Tensor('a', np.int32([1, 2]))).tolist()", [1, 2]),
        ("raised(lambda: pb_utils.Tensor('a', [1]))", "TypeError"),
        ("raised(lambda: pb_utils.Tensor('a', np.float32(1)))", "TypeError"),
        ("raised(lambda: pb_utils.Tensor('', np.zeros(1)))", "TritonModelException"),
        ("raised(lambda: pb_utils.Tensor('a', np.array(['text'])))", "TritonModelException"),
        ("raised(lambda: pb_utils.InferenceResponse([None]))", "TritonModelException"),
        ("raised(lambda: pb_utils.InferenceResponse(error='text'))", "TypeError"),
        ("raised(lambda: pb_utils.TritonError(ValueError()))", "TypeError"),
        ("raised(lambda: pb_utils.Logger.log_info(1))", "TypeError"),
        ("raised(request.get_response_sender().send)", "TritonModelException"),
        ("pb_utils.TritonError('m').code() == pb_utils.TritonError.INTERNAL", True),
        ("pb_utils.InferenceResponse(error=pb_utils.TritonError('m')).error().message()", "m"),
        ("[np.dtype(pb_utils.triton_to_numpy_type(n)).name for n in (1, 8, 13)]", ["bool", "int32", "object"]),
        ("[pb_utils.numpy_to_triton_type(t) for t in (np.uint8, np.float64, np.object_, np.bytes_)]", [2, 12, 13, 13]),
        ("list(pb_utils.serialize_byte_tensor(np.array([b'a', 7], object)))", [1, 0, 0, 0, 97, 1, 0, 0, 0, 55]),
        ("pb_utils.deserialize_bytes_tensor(b'\\1\\0\\0\\0a\\0\\0\\0\\0').tolist() == [b'a', b'']", True),
        ("pb_utils.using_decoupled_model_transaction_policy(json.loads(args['model_config']))", False),
        ("pb_utils.get_input_config_by_name(json.loads(args['model_config']), 'EXTRA')['dims']", [-1, 4]),
        ("[request.is_cancelled(), request.trace().get_context()]", [False, None]),
        ("[pb_utils.is_model_ready('arithmetic'), pb_utils.is_model_ready('arithmetic', '2')]", [True, False]),
    ],
)
def test_an_expression_has_its_value(grpc, expression, value):
    assert grpc.evaluate(expression) == value


def test_outputs_are_not_checked_and_items_become_bytes(client):
    tensors = "pb_utils.Tensor('NUMBERS', np.int8([[1], [2]]).T), pb_utils.Tensor('VALUE', np.array([5, 'é'], object))"
    outputs = client.run("probe", code(f"pb_utils.InferenceResponse([{tensors}])"))
    assert outputs == {"NUMBERS": [[1, 2]], "VALUE": [b"5", "é".encode()]}


def test_an_ordinary_model_may_answer_through_the_sender(client):
    response = "pb_utils.InferenceResponse([pb_utils.Tensor('NUMBERS', np.float32([8]))])"
    send = f"request.get_response_sender().send({response}, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)"
    assert client.run("probe", code(f"Returned({send})")) == {"NUMBERS": [8]}


@pytest.mark.parametrize(
    ("name", "statuses"),
    [
        ("INTERNAL", "500 INTERNAL"),
        ("NOT_FOUND", "404 NOT_FOUND"),
        ("INVALID_ARG", "400 INVALID_ARGUMENT"),
        ("UNAVAILABLE", "503 UNAVAILABLE"),
        ("UNSUPPORTED", "501 UNIMPLEMENTED"),
        ("UNKNOWN", "400 UNKNOWN"),
        ("ALREADY_EXISTS", "400 ALREADY_EXISTS"),
    ],
)
def test_a_responses_error_has_its_codes_status(server, client, name, statuses):
    failing = f"pb_utils.InferenceResponse(error=pb_utils.TritonError('no luck', pb_utils.TritonError.{name}))"
    assert client.refusal("probe", code(failing)) == (statuses.split()[client.is_grpc], "no luck")
    generated = server.client.post(f"{server.url}/v2/models/probe/generate", json={"CODE": failing})
    assert (generated.status_code, generated.json()) == (400, {"error": "no luck"})


@pytest.mark.parametrize(
    "expression", ["int('x')", "Returned([])", "Returned((pb_utils.InferenceResponse(),))", "Returned([1])"]
)
def test_a_call_that_goes_wrong_is_the_models_fault(client, expression):
    status, message = client.refusal("probe", code(expression))
    assert status in ("500", "INTERNAL")
    assert "ValueError: invalid literal" in message or expression.startswith("Returned")
    assert client.evaluate("1") == 1


def test_the_logger_writes_to_the_servers_log(server, grpc):
    grpc.evaluate("[pb_utils.Logger.log_warn('mind the gap'), pb_utils.Logger.log_verbose('a whisper')]")
    server.wait_for_log("mind the gap")
    assert "a whisper" not in server.log


def test_a_models_metrics_are_served(server, grpc):
    def metric(kind):
        family = (
            f"kept.setdefault('{kind}s', pb_utils.MetricFamily('probe_{kind}', 'Mine.', pb_utils.MetricFamily.{kind}))"
        )
        return f"kept.setdefault('{kind}', {family}.Metric(labels={{'side': 'left'}}))"

    counting = f"[(m := {metric('COUNTER')}).increment(2), m.increment(3), m.value(), raised(lambda: m.set(1))]"
    assert grpc.evaluate(counting)[2:] == [5, "TritonModelException"]
    assert grpc.evaluate(f"[(m := {metric('GAUGE')}).set(9), m.increment(-2), m.value()]")[2] == 7
    lines = ('probe_COUNTER{side="left"} 5', 'probe_GAUGE{side="left"} 7')
    eventually(lambda: all(line in server.get("/metrics").text for line in lines))


def test_a_model_calls_another(grpc):
    assert grpc.evaluate(f"read({ADD}.exec())") == {"SUM": [[2, 4, 6]]}
    assert grpc.evaluate(f"read_all({ADD}.async_exec(), {ADD}.async_exec())") == [{"SUM": [[2, 4, 6]]}] * 2


def test_a_name_may_be_bytes_as_an_element_of_a_tensor_is(grpc):
    call = f"call(b'arithmetic', [b'SUM'], options={{'request_id': b'a'}}, LEFT={ROW}, RIGHT={ROW})"
    assert grpc.evaluate(f"[read({call}.exec()), pb_utils.is_model_ready(b'arithmetic')]") == [
        {"SUM": [[2, 4, 6]]},
        True,
    ]


def test_a_model_reads_a_decoupled_models_responses(grpc):
    assert grpc.evaluate(f"list(map(read, {REPEAT}.exec(decoupled=True)))") == [{"VALUE": [4]}, {"VALUE": [2]}, {}]


def test_a_model_takes_a_step_in_anothers_sequence(grpc):
    step = "call('accumulate', ['SEEN'], options={'correlation_id': 5, 'flags': 3}, X=np.int32([[6]]))"
    seen = grpc.evaluate(f"json.loads(read({step}.exec())['SEEN'][0][0])")
    assert (seen["total"], seen["flags"]) == (6, 3)


@pytest.mark.parametrize("call", [f"call('absent', X={ROW})", f"call('arithmetic', LEFT={ROW})", REPEAT])
def test_a_call_that_fails_gives_a_response_with_an_error(grpc, call):
    assert grpc.evaluate(f"{call}.exec().has_error()") is True
