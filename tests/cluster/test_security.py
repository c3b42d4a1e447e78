"""Who may call a model, and which pods the operator will talk to."""

import pytest

from tests.cluster.kubectl import PATIENCE_S, CommandError, eventually
from tests.cluster.model import puppet


def tokens(**values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tokens"}, "stringData": values}


def test_a_model_with_auth_needs_a_token_which_is_rotated_without_a_restart(kubectl, model, caller, release):
    kubectl.apply(tokens(app="the-first-token"))
    containers = model.apply(puppet(auth={"secretRef": {"name": "tokens"}})).wait_until_ready().containers

    assert caller.call(model.url, "hello")[0] == 401
    assert caller.call(model.url, "hello", protocol="grpc")[0] == "UNAUTHENTICATED"
    assert caller.predict(model.url, token="the-first-token", protocol="grpc")["item"] == "hello"
    assert caller.call(f"http://{model.pods[0]['status']['podIP']}:8082/metrics")[0] == 200

    kubectl.apply(tokens(app="the-second-token"))
    eventually(lambda: caller.predict(model.url, token="the-second-token"))
    assert caller.call(model.url, "hello", token="the-first-token")[0] == 401
    assert model.containers == containers
    assert "-token" not in model.describe() + kubectl("logs", "deployment/model") + release.logs


@pytest.mark.alone
def test_a_pod_that_only_wears_the_label_is_not_one_of_the_models(kubectl, model):
    model.apply(puppet(scaling={"maxReplicas": 2})).wait_until_ready()
    template = model.get("deployment")["spec"]["template"]
    model.change(suspend=True).wait_for("Ready", "Suspended")

    kubectl.apply({"apiVersion": "v1", "kind": "Pod", **template, "metadata": template["metadata"] | {"name": "own"}})
    kubectl("wait", "--for=condition=Ready", "pod/own", f"--timeout={PATIENCE_S}s")

    api = f"/apis/custom.metrics.k8s.io/v1beta2/namespaces/{kubectl.namespace}"
    with pytest.raises(CommandError, match="no replica is ready"):
        kubectl("get", "--raw", f"{api}/inferencemodels.jitney.dev/model/jitney_load")
    assert model.change(service={"labels": {"a": "b"}}).wait_for("Ready", "Suspended")
    assert model.status["readyReplicas"] == 0
