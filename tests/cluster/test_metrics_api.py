"""Who may read custom.metrics.k8s.io, and who serves it."""

import os
import re
import ssl
import subprocess
from base64 import b64decode
from pathlib import Path

import httpx
import pytest

from tests.cluster.kubectl import CommandError, eventually
from tests.cluster.model import puppet
from tests.cluster.release import API_SERVICE, OPERATOR

API = "/apis/custom.metrics.k8s.io/v1beta2"
METRIC = f"{API}/namespaces/default/inferencemodels.jitney.dev/absent/jitney_load"


@pytest.fixture
def ask_directly(release):
    """Asks the operator's own port, as the API server does."""
    ca = b64decode(release.kubectl.get("apiservice", API_SERVICE)["spec"]["caBundle"]).decode()
    command = [
        "kubectl",
        "-n",
        release.kubectl.namespace,
        "port-forward",
        "--address=127.0.0.1",
        release.leader,
        ":8443",
    ]

    def ask(user, *, certificate):
        context = ssl.create_default_context(cadata=ca)
        context.check_hostname = False
        if certificate:
            pki = Path(os.environ["JITNEY_TEST_PKI"])
            context.load_cert_chain(pki / "front-proxy-client.crt", pki / "front-proxy-client.key")
        # One for each call, since a connection that is reset ends the forwarding.
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
            try:
                address = re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]
                with httpx.Client(verify=context, trust_env=False) as client:
                    return client.get(f"https://{address}{METRIC}", headers={"X-Remote-User": user}).status_code
            finally:
                forward.terminate()

    return ask


def test_a_caller_needs_the_api_servers_certificate_and_a_user_with_the_right(ask_directly):
    autoscaler = "system:serviceaccount:kube-system:horizontal-pod-autoscaler"
    assert ask_directly(autoscaler, certificate=False) == 401
    assert ask_directly("nobody", certificate=True) == 403
    assert ask_directly(autoscaler, certificate=True) == 404


def test_discovery_lists_the_metric_even_with_no_model(release):
    assert "inferencemodels.jitney.dev/jitney_load" in release.kubectl("get", "--raw", API)
    with pytest.raises(CommandError, match="there is no InferenceModel default/absent"):
        release.kubectl("get", "--raw", METRIC)


def test_someone_elses_metrics_api_is_neither_taken_nor_shadowed(kubectl, model, release):
    name = "v1beta1.custom.metrics.k8s.io"
    spec = {"group": "custom.metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec["service"] = {"namespace": kubectl.namespace, "name": "adapter", "port": 443}
    model.apply(puppet(scaling={"maxReplicas": 2}))

    kubectl.apply(
        {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": name}, "spec": spec}
    )
    try:
        assert model.wait_for("Autoscaling", "MetricsApiTaken", saying=name)["status"] == "False"
        eventually(lambda: kubectl.get("apiservice", API_SERVICE) is None)
        assert kubectl.get("apiservice", name)["spec"] == spec
    finally:
        kubectl("delete", "apiservice", name)

    model.wait_for("Autoscaling", "FollowingLoad")
    assert kubectl.get("apiservice", API_SERVICE)["spec"]["service"]["name"] == OPERATOR
