import os
import uuid

import pytest

from tests.cluster.caller import Caller
from tests.cluster.kubectl import CommandError, Kubectl
from tests.cluster.model import PUPPET, Model, config_map
from tests.cluster.release import CRD, Release

# Only `run` sets this, after it has pointed kubectl at a cluster that is meant for these tests.
collect_ignore_glob = [] if os.environ.get("JITNEY_TEST_CLUSTER") else ["test_*.py"]


@pytest.fixture(scope="session")
def _release():
    release = Release()
    if release.kubectl.get("crd", CRD):
        pytest.exit("jitney is installed on this cluster, and the tests would remove it. Use a fresh cluster.", 1)
    release.kubectl.create_namespace()
    yield release
    release.uninstall()
    release.kubectl("delete", f"crd/{CRD}", f"namespace/{release.kubectl.namespace}", "--ignore-not-found")


@pytest.fixture(autouse=True)
def release(_release):
    if not _release.is_as_usual:
        try:
            _release.install()
        except (AssertionError, CommandError) as error:
            pytest.exit(f"The operator did not start: {error}\n{_release.logs}", 1)
    return _release


@pytest.fixture(scope="session")
def caller():
    kubectl = Kubectl(f"jitney-tests-caller-{uuid.uuid4().hex[:6]}").create_namespace()
    yield Caller(kubectl)
    kubectl("delete", "namespace", kubectl.namespace, "--wait=false")


@pytest.fixture
def kubectl(request, release):
    """In a namespace of the test's own."""
    kubectl = Kubectl(f"jitney-tests-{uuid.uuid4().hex[:6]}").create_namespace()
    kubectl.apply(config_map("puppet", {"model.py": PUPPET}))
    failures = request.session.testsfailed
    yield kubectl
    if request.session.testsfailed > failures:
        print(kubectl("describe", "im,hpa,pods"))
        print(kubectl("logs", "--selector=jitney.dev/model", "--prefix", "--tail=30", "--ignore-errors"))
        print(release.logs)
    kubectl("delete", "namespace", kubectl.namespace, "--wait=false")


@pytest.fixture
def model(kubectl):
    return Model(kubectl, "model")
