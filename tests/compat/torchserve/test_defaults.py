"""A server started with no flags: tokens are on, the model API is off, and the properties say the rest."""

import json
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from google.protobuf.empty_pb2 import Empty

from tests.compat.torchserve.archives import pack
from tests.compat.torchserve.servers import differs, error_of

INVALID_KEY = (400, "InvalidKeyException")


@pytest.fixture(scope="module")
def server(start, store):
    pack(store, "echo")
    pack(store, "echo", version="2.0", file="echo2.mar")
    properties = {
        "load_models": "echo2.mar,\\\n  echo.mar",
        "models": {
            "echo": {
                "1.0": {"defaultVersion": True},
                "2.0": {"minWorkers": 1, "maxWorkers": 1, "batchSize": 2, "maxBatchDelay": 5},
            }
        },
        "decode_input_request": "false",
        "enable_envvars_config": "true",
        "job_queue_size": 5,
        "netty_client_threads": 2,
    }
    return start(properties=properties, env={"TS_JOB_QUEUE_SIZE": "6"}).ready(2)


def bearer(server, kind):
    return {"Authorization": f"Bearer {server.keys[kind]['key']}"}


def test_the_key_file_is_private_and_its_keys_last_an_hour(server):
    assert (server.folder / "key_file.json").stat().st_mode & 0o777 == 0o600
    assert {kind: set(entry) for kind, entry in server.keys.items()} == {
        "management": {"key", "expiration time"},
        "inference": {"key", "expiration time"},
        "API": {"key"},
    }
    left = datetime.fromisoformat(server.keys["inference"]["expiration time"]) - datetime.now(UTC)
    assert timedelta(minutes=45) < left <= timedelta(minutes=60)
    assert len(server.keys["API"]["key"]) == differs(jitney=32, torchserve=8)


@pytest.mark.parametrize(
    ("port", "method", "path"),
    [("inference", "GET", "/ping"), ("inference", "POST", "/predictions/echo"), ("management", "GET", "/models")],
)
def test_each_port_takes_only_its_own_key(server, port, method, path):
    def call(headers):
        return getattr(server, port).request(method, path, content=b"1" if method == "POST" else None, headers=headers)

    others = [bearer(server, kind) for kind in server.keys if kind != port]
    assert [error_of(call(headers)) for headers in ({}, {"Authorization": "Bearer x"}, *others)] == [INVALID_KEY] * 4
    assert call(bearer(server, port)).status_code == 200


def test_metrics_need_no_key(server):
    reply = server.metrics.get("/metrics")
    assert reply.status_code == 200
    assert ("ts_inference_requests_total" in reply.text) == differs(jitney=True, torchserve=False)


def test_grpc_takes_the_same_keys(server, rpc):
    def metadata(kind):
        return [("authorization", bearer(server, kind)["Authorization"])]

    calls = [
        ("inference", "management", rpc.inference.Ping, Empty()),
        ("inference", "management", rpc.inference.Predictions, rpc.request("echo", b"1")),
        ("management", "inference", rpc.management.ListModels, rpc.messages.ListModelsRequest()),
    ]
    for own, other, method, request in calls:
        assert method(request, metadata=metadata(own)).ByteSize() > 0
        for wrong in ([], metadata(other)):
            with pytest.raises(grpc.RpcError) as caught:
                method(request, metadata=wrong)
            assert caught.value.code() == grpc.StatusCode.PERMISSION_DENIED


def test_only_the_api_key_renews_a_key_and_the_old_one_stops_at_once(server):
    old, management = bearer(server, "inference"), bearer(server, "management")
    assert error_of(server.management.get("/token?type=inference", headers=management)) == INVALID_KEY
    assert server.management.get("/token?type=inference", headers=bearer(server, "API")).status_code == 200
    assert error_of(server.predict("echo", 1, headers=old)) == INVALID_KEY
    assert server.predict("echo", 1, headers=bearer(server, "inference")).status_code == 200
    assert bearer(server, "management") == management


def test_models_can_be_scaled_but_not_added_or_removed(server, rpc):
    headers = bearer(server, "management")
    for method, path in (("POST", "/models?url=echo.mar"), ("DELETE", "/models/echo/1.0")):
        assert error_of(server.management.request(method, path, headers=headers)) == (405, "MethodNotAllowedException")
    with pytest.raises(grpc.RpcError):
        rpc.management.RegisterModel(
            rpc.messages.RegisterModelRequest(url="echo.mar", model_name="new"),
            metadata=[("authorization", headers["Authorization"])],
        )
    assert len(server.management.get("/models", headers=headers).json()["models"]) == 1
    assert server.management.put("/models/echo?min_worker=1&synchronous=true", headers=headers).status_code == 200


def test_the_properties_hold_and_the_environment_beats_them(server):
    seen = server.predict("echo", [1], headers=bearer(server, "inference")).json()
    assert seen["row"] == {"body": ["bytearray", json.dumps([1])]}
    assert (seen["manifest"]["modelVersion"], seen["properties"]["batch_size"]) == ("2.0", 2)
    [described] = server.management.get("/models/echo", headers=bearer(server, "management")).json()
    assert (described["jobQueueStatus"]["remainingCapacity"], described["loadedAtStartup"]) == (6, True)


def test_what_is_said_at_start_up(server):
    for line in (
        "does not honour netty_client_threads.",
        "defaultVersion has no effect",
        "maxBatchDelay holds a lone request for 5 ms. Remove it",
    ):
        assert server.log.count(line) == differs(jitney=1, torchserve=0)
    assert all(entry["key"] not in server.log for entry in server.keys.values())
