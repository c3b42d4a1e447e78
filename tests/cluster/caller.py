"""A pod in another namespace, which calls models through their Services."""

import json
import subprocess
from contextlib import contextmanager

from tests.cluster.kubectl import OPERATOR_IMAGE, PATIENCE_S, PROGRAMS, eventually

_PROGRAM = (PROGRAMS / "call.py").read_text()


class Caller:
    def __init__(self, kubectl):
        self._kubectl = kubectl
        security = {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        container = {"name": "python", "image": OPERATOR_IMAGE, "command": ["sleep", "inf"]}
        spec = {"containers": [container | {"securityContext": security}], "terminationGracePeriodSeconds": 0}
        kubectl.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "caller"}, "spec": spec})
        kubectl("wait", "--for=condition=Ready", "pod/caller", f"--timeout={PATIENCE_S}s")

    def call(self, url, body=None):
        """The status and the body of the answer. It waits for the Service's route, which trails a pod's readiness."""
        body = [] if body is None else [body if isinstance(body, str) else json.dumps(body)]
        return eventually(lambda: json.loads(self._kubectl(*self._exec("once", url, *body), stdin="")), timeout_s=20)

    def predict(self, url, body="hello"):
        status, answer = self.call(url, body)
        assert status == 200, answer
        return json.loads(answer)

    @contextmanager
    def traffic(self, url, clients):
        """Keeps a puppet busy. Afterwards, the dict holds the answers that each pod gave, and every failure."""
        self.predict(url)
        command = ["kubectl", "--namespace", self._kubectl.namespace, *self._exec("traffic", url, str(clients))]
        tally = {}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield tally
            tally |= json.loads(process.communicate(timeout=PATIENCE_S)[0])

    def _exec(self, *arguments):
        return ["exec", "--stdin", "caller", "--", "python", "-c", _PROGRAM, *arguments]
