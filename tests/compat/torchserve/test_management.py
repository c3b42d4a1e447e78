"""Registering, scaling, describing and removing models, over HTTP and gRPC."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest

from tests.compat.torchserve.archives import pack
from tests.compat.torchserve.servers import differs, error_of
from tests.serving.server import eventually

CONFIGURED = {"batchSize": 3, "maxBatchDelay": 7, "responseTimeout": 77}


@pytest.fixture(scope="module")
def server(start, store, folder):
    pack(store, "echo")
    pack(store, "echo", version="2.0", file="echo2.mar")
    pack(store, "echo", name="tuned", config={"batchSize": 5})
    pack(store, "echo", name="staffed", config={"minWorkers": 1, "maxWorkers": 1})
    pack(store, "puppet")
    pack(store, "puppet", name="cramped", config={"jobQueueSize": 1})
    (folder / "broken.py").write_text("def handle(data, context):\n    raise OSError('no weights')\n")
    pack(store, folder / "broken.py", name="broken")
    (store / "junk.mar").write_text("junk")
    models = {"tuned": {"1.0": CONFIGURED}, "plain": {"1.0": CONFIGURED}}
    return start("--disable-token-auth", "--enable-model-api", properties={"models": models}).ready()


@pytest.fixture
def register(server):
    yield lambda url, **parameters: server.management.post(
        "/models", params={"url": url, "initial_workers": 0, **parameters}
    )
    for model in server.management.get("/models").json()["models"]:
        for _ in range(2):  # The default version can only go last.
            for version in ("1.0", "2.0"):
                server.management.delete(f"/models/{model['modelName']}/{version}")
    assert server.management.get("/models").json() == {"models": []}


def ready_workers(server, model):
    return [worker for worker in server.describe(model)["workers"] if worker["status"] == "READY"]


def test_a_model_is_registered_scaled_and_removed(server, register):
    assert (
        register("echo.mar").json()["status"].startswith('Model "echo" Version: 1.0 registered with 0 initial workers')
    )
    assert error_of(server.predict("echo", 1)) == (503, "ServiceUnavailableException")
    assert server.inference.get("/ping").json() == {"status": "Healthy"}

    scaled = server.management.put("/models/echo?min_worker=2&synchronous=true")
    assert (scaled.status_code, scaled.json()) == (200, {"status": "Workers scaled to 2 for model: echo"})
    assert server.predict("echo", 1).json()["pid"] in [worker["pid"] for worker in ready_workers(server, "echo")]
    assert len(ready_workers(server, "echo")) == 2

    assert server.management.put("/models/echo/1.0?min_worker=1&max_worker=3&synchronous=true").status_code == 200
    described = server.describe("echo")
    assert (described["minWorkers"], len(described["workers"]), described["maxWorkers"]) == (1, 2, 3)
    assert server.management.put("/models/echo?min_worker=1").status_code == 202
    eventually(lambda: len(server.describe("echo")["workers"]) == 1)
    assert server.predict("echo", 1).status_code == 200

    assert server.management.delete("/models/echo").json() == {"status": 'Model "echo" unregistered'}
    assert error_of(server.predict("echo", 1)) == (404, "ModelNotFoundException")


def test_a_description_has_every_field(server, register):
    document = {"url": "echo.mar", "model_name": "mine", "initial_workers": 1, "synchronous": False}
    assert server.management.post("/models", json=document).status_code == 202
    assert server.predict("mine", 1).json()["name"] == "mine"  # It waits for the worker.
    [described] = server.management.get("/models/mine?customized=true").json()
    [worker] = described.pop("workers")
    assert set(worker) == {"id", "startTime", "status", "memoryUsage", "pid", "gpu", "gpuUsage"}
    assert (worker["status"], worker["gpu"]) == ("READY", False)
    assert described == {
        "modelName": "mine",
        "modelVersion": "1.0",
        "modelUrl": "echo.mar",
        "runtime": "python",
        "minWorkers": 1,
        "maxWorkers": 1,
        "batchSize": 1,
        "maxBatchDelay": differs(jitney=0, torchserve=-10000),
        "responseTimeout": 120,
        "startupTimeout": 120,
        "maxRetryTimeoutInSec": 300,
        "clientTimeoutInMills": 0,
        "parallelType": "",
        "parallelLevel": 0,
        "deviceType": "cpu",
        "continuousBatching": False,
        "useJobTicket": False,
        "useVenv": False,
        "stateful": False,
        "loadedAtStartup": False,
        "sequenceMaxIdleMSec": 0,
        "sequenceTimeoutMSec": 0,
        "maxNumSequence": 0,
        "maxSequenceJobQueueSize": 0,
        "jobQueueStatus": {"remainingCapacity": differs(jitney=1024, torchserve=100), "pendingRequests": 0},
        "customizedMetadata": {"author": "a test"},
    }


@pytest.mark.parametrize(
    ("url", "parameters", "batch_size"),
    [("echo.mar", {"model_name": "plain"}, 3), ("tuned.mar", {}, 5), ("tuned.mar", {"batch_size": 9}, 9)],
    ids=["properties", "yaml", "request"],
)
def test_the_request_beats_the_yaml_which_beats_the_properties(server, register, url, parameters, batch_size):
    register(url, **parameters)
    described = server.describe(parameters.get("model_name", "tuned"))
    assert (described["batchSize"], described["maxBatchDelay"]) == (batch_size, 7)
    assert described["responseTimeout"] == (77 if url == "echo.mar" else differs(jitney=77, torchserve=120))


def test_the_number_of_workers_is_the_yamls_or_the_requests_or_the_default(server, register):
    assert register("staffed.mar", initial_workers=2).json()["status"].endswith("with 1 initial workers")
    assert server.management.post("/models?url=echo.mar").json()["status"].endswith("with 1 initial workers")


def test_versions(server, register):
    def answering(path):
        return server.predict(path, 1).json()["manifest"]["modelVersion"]

    for url in ("echo.mar", "echo2.mar"):
        assert register(url, initial_workers=1).status_code == 200
    assert [answering("echo"), answering("echo/2.0")] == ["1.0", "2.0"]
    assert [each["modelVersion"] for each in server.management.get("/models/echo/all").json()] == ["1.0", "2.0"]
    assert error_of(register("echo2.mar")) == (409, "ConflictStatusException")
    assert error_of(server.management.delete("/models/echo/1.0")) == (403, "InvalidModelVersionException")
    assert error_of(server.management.put("/models/echo/3.0/set-default")) == (404, "ModelVersionNotFoundException")
    assert server.management.put("/models/echo/2.0/set-default").status_code == 200
    assert server.management.delete("/models/echo/1.0").status_code == 200
    assert answering("echo") == "2.0"


def test_the_list_is_sorted_and_paged(server, register):
    for name in "cab":
        register("echo.mar", model_name=name)
    models = [{"modelName": name, "modelUrl": "echo.mar"} for name in "abc"]
    assert server.management.get("/models?limit=2").json() == {"nextPageToken": "2", "models": models[:2]}
    assert server.management.get("/models?limit=2&next_page_token=2").json() == {"models": models[2:]}


def test_an_archive_is_registered_from_a_url(server, register, tmp_path):
    pack(tmp_path, "echo", name="remote")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{site.server_port}/remote.mar"
            assert register(url).status_code == 200
            assert error_of(register(url.replace("remote", "absent"))) == (400, "DownloadArchiveException")
        finally:
            site.shutdown()
    assert server.describe("remote")["modelUrl"] == url


@pytest.mark.parametrize(
    ("method", "path", "error"),
    [
        ("POST", "/models", (400, "BadRequestException")),
        ("POST", "/models?url=absent.mar", (404, "ModelNotFoundException")),
        ("POST", "/models?url=../store/echo.mar", (404, "ModelNotFoundException")),
        ("POST", "/models?url=junk.mar", (400, "InvalidModelException")),
        ("POST", "/models?url=broken.mar&initial_workers=1", (500, "InternalServerException")),
        ("GET", "/models/broken", (404, "ModelNotFoundException")),
        ("PUT", "/models/absent?min_worker=2&max_worker=1", (400, "BadRequestException")),
        ("PUT", "/models/absent?min_worker=1", (404, "ModelNotFoundException")),
        ("DELETE", "/models/absent", (404, "ModelNotFoundException")),
        ("PATCH", "/models/absent", (405, "MethodNotAllowedException")),
    ],
)
def test_a_bad_request(server, method, path, error):
    assert error_of(server.management.request(method, path)) == error


def test_a_full_queue_refuses(server, register, tmp_path):
    register("cramped.mar", initial_workers=1)
    running = server.send("cramped", {"gate": str(tmp_path / "gate")})
    eventually((tmp_path / "gate.reached").exists)
    waiting = server.send("cramped", {"any": 1})
    eventually(lambda: server.describe("cramped")["jobQueueStatus"] == {"remainingCapacity": 0, "pendingRequests": 1})
    assert error_of(server.predict("cramped", {"any": 1})) == (503, "ServiceUnavailableException")
    (tmp_path / "gate").touch()
    assert [running.result().status_code, waiting.result().status_code] == [200, 200]


def test_a_worker_that_hangs_or_dies_is_replaced(server, register, tmp_path):
    register("puppet.mar", initial_workers=1, response_timeout=3)
    for order in ({"gate": str(tmp_path / "never")}, {"exit": 1}):
        assert error_of(server.predict("puppet", order)) == (500, "InternalServerException")
        assert server.predict("puppet", {"return": "text"}).status_code == 200


def test_the_same_over_grpc(server, register, rpc):
    stub, messages = rpc.management, rpc.messages
    first = messages.RegisterModelRequest(
        url="echo.mar", initial_workers=1, synchronous=True, batch_size=4, max_batch_delay=1
    )
    assert stub.RegisterModel(first).msg == 'Model "echo" Version: 1.0 registered with 1 initial workers'
    stub.RegisterModel(messages.RegisterModelRequest(url="echo2.mar"))
    stub.ScaleWorker(
        messages.ScaleWorkerRequest(model_name="echo", model_version="2.0", min_worker=1, synchronous=True)
    )
    stub.SetDefault(messages.SetDefaultRequest(model_name="echo", model_version="2.0"))
    assert server.predict("echo", 1).json()["manifest"]["modelVersion"] == "2.0"
    assert json.loads(stub.ListModels(messages.ListModelsRequest(limit=10)).msg) == {
        "models": [{"modelName": "echo", "modelUrl": "echo2.mar"}]
    }
    [described] = json.loads(
        stub.DescribeModel(messages.DescribeModelRequest(model_name="echo", model_version="1.0")).msg
    )
    assert described["batchSize"] == 4

    for call, code in (
        (lambda: stub.RegisterModel(first), differs(jitney="ABORTED", torchserve="UNKNOWN")),
        (lambda: stub.DescribeModel(messages.DescribeModelRequest(model_name="absent")), "NOT_FOUND"),
    ):
        with pytest.raises(grpc.RpcError) as caught:
            call()
        assert caught.value.code().name == code
    removal = messages.UnregisterModelRequest(model_name="echo", model_version="1.0")
    assert stub.UnregisterModel(removal).msg == 'Model "echo" unregistered'
