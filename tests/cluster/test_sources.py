"""Models that are downloaded in the pod, and called over every protocol."""

import base64
import hashlib
import json

import pytest

from tests.cluster.kubectl import PATIENCE_S, PROGRAMS, RUNTIME_IMAGE
from tests.cluster.model import Model, config_map
from tests.serving.graphs import write_graph


@pytest.fixture
def graph(tmp_path):
    return write_graph(tmp_path / "m.onnx", "(float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }").read_bytes()


@pytest.fixture
def store(kubectl, graph):
    """The URL of a pod that serves the graph."""
    kubectl.apply(config_map("files", {}) | {"binaryData": {"negate.onnx": base64.b64encode(graph).decode()}})
    container = {
        "name": "store",
        "image": RUNTIME_IMAGE,
        "command": ["python", "-c", (PROGRAMS / "store.py").read_text()],
        "volumeMounts": [{"name": "files", "mountPath": "/files"}],
        "readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    volumes = [{"name": "files", "configMap": {"name": "files"}}]
    spec = {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 0}
    kubectl.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "store"}, "spec": spec})
    kubectl("wait", "--for=condition=Ready", "pod/store", f"--timeout={PATIENCE_S}s")
    return f"http://{kubectl.get('pod', 'store')['status']['podIP']}:8000"


def test_a_model_from_a_url_speaks_the_open_inference_protocol_through_its_service(kubectl, caller, store, graph):
    source = {"uri": f"{store}/negate.onnx", "sha256": hashlib.sha256(graph).hexdigest()}
    model = Model(kubectl, "negate").apply({"model": source}).wait_until_ready()

    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}
    assert caller.predict(f"{model.status['url']}/v2/models/negate/infer", request)["outputs"][0]["data"] == [-1, -2]
    program = (PROGRAMS / "call_grpc.py").read_text()
    assert (
        json.loads(kubectl("exec", "store", "--", "python", "-c", program, "negate:7070", "negate")) == [[-1, -2]] * 2
    )


def test_pods_that_start_together_share_one_cache_and_later_ones_fetch_nothing(kubectl, caller, store, graph, claim):
    source = {"uri": f"{store}/negate.onnx", "sha256": hashlib.sha256(graph).hexdigest()}
    spec = {"model": source | {"cache": {"claimName": claim("cache")}}, "scaling": {"minReplicas": 2}}
    model = Model(kubectl, "negate").apply(spec).wait_until_ready()
    kubectl("delete", "pod", "store")

    model.change(scaling={"minReplicas": 3}).wait_for_replicas(3)

    assert caller.predict(model.url, [[1, 2]]) == [[-1, -2]]
    assert len(kubectl("exec", "deployment/negate", "--", "find", "/mnt/jitney/cache", "-name", "*.onnx").split()) == 1
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in model.pods] == [0, 0, 0]


def test_a_wrong_key_a_missing_object_and_a_full_disk_each_show_in_the_status(kubectl, store):
    keys = {"AWS_ACCESS_KEY_ID": "from-the-secret", "AWS_SECRET_ACCESS_KEY": "hush", "AWS_ENDPOINT_URL": store}
    kubectl.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": keys})
    small_home = {
        "volumes": [{"name": "small", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}],
        "volumeMounts": [{"name": "small", "mountPath": "/home/jitney"}],
    }
    specs = {
        "access is denied": {"model": {"uri": "s3://models/negate.onnx", "secretRef": {"name": "keys"}}},
        "there is no such file": {"model": {"uri": f"{store}/absent.onnx"}},
        "the disk is too full": {"model": {"uri": f"{store}/negate.onnx"}, "pod": small_home},
    }
    models = {cause: Model(kubectl, cause.replace(" ", "-")).apply(spec) for cause, spec in specs.items()}
    for cause, model in models.items():
        model.wait_for("Stalled", "LoadFailed", saying=cause)
        assert "hush" not in model.describe()
