"""Real models, from `kubectl apply` to an answer."""

import os

import pytest
import yaml

from tests.cluster.kubectl import OPERATOR_IMAGE, OWN_IMAGE, ROOT, RUNTIME_IMAGE
from tests.cluster.model import Model


def example(path):
    return yaml.safe_load((ROOT / "examples" / path).read_text())["spec"]


@pytest.fixture
def claim(kubectl):
    name = kubectl.namespace
    shape = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
    volume = shape | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": os.environ["JITNEY_TEST_MODELS"]}}
    kubectl.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume})
    wanted = shape | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": name}
    kubectl.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "models"}, "spec": wanted})
    yield "models"
    kubectl("delete", "persistentvolume", name, "--wait=false")


def test_distilbert_on_a_volume_answers_another_pod_through_its_service(kubectl, caller, claim):
    spec = example("sentiment.yaml")
    spec["model"]["uri"] = f"pvc://{claim}/sentiment"
    model = Model(kubectl, "sentiment").apply(spec).wait_until_ready()

    for text, label in (("What a fine film", "POSITIVE"), ("A dull waste of two hours", "NEGATIVE")):
        best, other = caller.predict(model.url, text)
        assert best["label"] == label
        assert best["score"] > 0.99 > other["score"]

    heading, row = (line.split() for line in kubectl("get", "im").splitlines())
    assert heading[:6] == ["NAME", "READY", "STATUS", "SERVING", "WANTED", "URL"]
    assert row[:6] == ["sentiment", "True", "Serving", "1", "1", f"http://sentiment.{kubectl.namespace}.svc"]
    assert model.status["runtimeImage"] == RUNTIME_IMAGE


def test_code_and_weights_baked_into_an_image_are_served(kubectl, caller):
    spec = example("own-image/fare.yaml") | {"runtime": {"image": OWN_IMAGE}}
    model = Model(kubectl, "fare").apply(spec).wait_until_ready()

    assert caller.predict(model.url, {"kilometres": 4, "minutes": 12}) == {"fare": 12.0}
    assert caller.call(model.url, {"miles": 4})[0] == 400
    assert model.status["runtimeImage"] == OWN_IMAGE
    assert "Free Software Foundation" in kubectl("exec", "deployment/fare", "--", "g++", "--version")


def test_the_operator_image_holds_no_torch(release):
    script = "from importlib.util import find_spec; print([bool(find_spec(name)) for name in ('kopf', 'torch')])"
    assert release.kubectl.get("pod", release.leader)["spec"]["containers"][0]["image"] == OPERATOR_IMAGE
    assert release.kubectl("exec", release.leader, "--", "python", "-c", script).strip() == "[True, False]"
