"""Drive the cluster as a user would: with kubectl and helm."""

import json
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).parent / "programs"

# `run` builds these.
OPERATOR_IMAGE = "localhost/jitney-operator:test"
RUNTIME_IMAGE = "localhost/jitney-runtime:test-cpu"
NEXT_OPERATOR_IMAGE = "localhost/jitney-operator:next"
NEXT_RUNTIME_IMAGE = "localhost/jitney-runtime:next-cpu"
OWN_IMAGE = "localhost/own-image:test"

PATIENCE_S = 120


class CommandError(Exception):
    pass


def run(*command, stdin=None):
    done = subprocess.run(list(map(str, command)), input=stdin, text=True, capture_output=True)
    if done.returncode:
        raise CommandError(f"{' '.join(map(str, command))}: {done.stderr}")
    return done.stdout


def eventually(check, timeout_s=PATIENCE_S):
    """The first true value of `check()`. One that raises has not come true yet."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            value = check()
            assert value, f"still {value!r} after {timeout_s}s"
            return value
        except (AssertionError, CommandError, LookupError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.4)


class Kubectl:
    def __init__(self, namespace):
        self.namespace = namespace

    def __call__(self, *arguments, stdin=None):
        return run("kubectl", "--namespace", self.namespace, *arguments, stdin=stdin)

    def apply(self, document, *flags):
        return json.loads(self("apply", "--filename=-", "--output=json", *flags, stdin=json.dumps(document)))

    def get(self, kind, name, *flags):
        """None if there is no such object."""
        return json.loads(self("get", kind, name, "--ignore-not-found", "--output=json", *flags) or "null")

    def find(self, kind, *flags):
        return json.loads(self("get", kind, "--output=json", *flags))["items"]

    def patch(self, kind, name, patch, *flags):
        self("patch", kind, name, "--type=merge", "--patch", json.dumps(patch), *flags)

    def create_namespace(self):
        """At the restricted Pod Security level, so that every pod in these tests has passed it."""
        metadata = {"name": self.namespace, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        eventually(lambda: self.get("serviceaccount", "default"))
        return self
