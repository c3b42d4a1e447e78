"""An InferenceModel on the cluster."""

import json

from tests.cluster.kubectl import PATIENCE_S, PROGRAMS, eventually

PUPPET = (PROGRAMS / "puppet.py").read_text()


def resource(name, spec):
    return {"apiVersion": "jitney.dev/v1alpha1", "kind": "InferenceModel", "metadata": {"name": name}, "spec": spec}


def puppet(parameters=None, **spec):
    """The spec of a model that does what its parameters say. Its ConfigMap is in every test's namespace."""
    return {"model": {"uri": "configmap://puppet", "parameters": parameters or {}}, **spec}


def config_map(name, data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


class Model:
    def __init__(self, kubectl, name):
        self.kubectl = kubectl
        self.name = name

    def apply(self, spec):
        self.kubectl.apply(resource(self.name, spec))
        return self

    def change(self, **spec):
        self.kubectl.patch("im", self.name, {"spec": spec})
        return self

    def wait_until_ready(self):
        self.kubectl("wait", "--for=condition=Ready", f"im/{self.name}", f"--timeout={PATIENCE_S}s")
        return self

    def wait_for(self, type_, reason, saying=""):
        """The condition, once it gives that reason for the newest spec."""

        def check():
            live = self.get("im")
            condition = {each["type"]: each for each in live["status"]["conditions"]}[type_]
            assert condition["observedGeneration"] == live["metadata"]["generation"]
            assert condition["reason"] == reason, condition
            assert saying in condition["message"], condition
            return condition

        return eventually(check)

    def get(self, kind):
        return self.kubectl.get(kind, self.name, "--show-managed-fields")

    def describe(self):
        return self.kubectl("describe", "im", self.name)

    def load(self):
        api = f"/apis/custom.metrics.k8s.io/v1beta2/namespaces/{self.kubectl.namespace}"
        return json.loads(self.kubectl("get", "--raw", f"{api}/inferencemodels.jitney.dev/{self.name}/jitney_load"))

    @property
    def status(self):
        return self.get("im")["status"]

    @property
    def url(self):
        return f"{self.status['url']}/predictions/{self.name}"

    @property
    def pods(self):
        found = self.kubectl.find("pods", f"--selector=jitney.dev/model={self.name}")
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    @property
    def containers(self):
        """Changes if any pod is replaced or restarted."""
        return {status["containerID"] for pod in self.pods for status in pod["status"]["containerStatuses"]}
