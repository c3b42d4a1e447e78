"""A real HorizontalPodAutoscaler, on the load that the operator serves."""

import subprocess
from contextlib import contextmanager
from itertools import groupby

from tests.cluster.kubectl import eventually
from tests.cluster.model import puppet

# Unless a cluster is told otherwise, its HPA waits five minutes before it removes a replica.
SCALE_DOWN_S = 420


@contextmanager
def every_count(model):
    """Afterwards, the list holds each replica count that the Deployment had."""
    watch = ["get", "deployment", model.name, "--watch", "--output=jsonpath={.spec.replicas}{'\\n'}"]
    counts = []
    with subprocess.Popen(["kubectl", "-n", model.kubectl.namespace, *watch], stdout=subprocess.PIPE) as process:
        try:
            first = process.stdout.readline()
            yield counts
        finally:
            process.terminate()
        counts += [int(count) for count, _ in groupby([first, *process.stdout])]


def test_replicas_follow_the_load_and_a_spec_change_keeps_their_count(kubectl, model, caller):
    spec = puppet({"call_s": 0.1}, batching={"maxBatchSize": 1}, scaling={"maxReplicas": 3})
    model.apply(spec).wait_until_ready().wait_for("Autoscaling", "FollowingLoad")
    assert model.load()["items"][0]["value"] == "0m"

    with every_count(model) as counts:
        with caller.traffic(model.url, clients=8) as traffic:
            eventually(lambda: model.status["readyReplicas"] == 3)
            model.wait_for("Autoscaling", "AtMaxReplicas")
            before = model.containers

            model.change(batching={"maxQueueSize": 100}).wait_until_ready()
            eventually(lambda: model.status["readyReplicas"] == 3)
            assert not model.containers & before
        eventually(lambda: model.status["replicas"] == 1, SCALE_DOWN_S)

    assert traffic["failures"] == []
    assert len(traffic["answers"]) >= 5
    assert counts in ([1, 3, 1], [1, 2, 3, 1], [1, 3, 2, 1], [1, 2, 3, 2, 1])
    events = kubectl.find("events", "--field-selector=reason=SuccessfulRescale")
    assert {"New size: 3", "New size: 1"} <= {event["message"].partition(";")[0] for event in events}


def test_a_fixed_count_needs_no_autoscaler_and_shrinks_without_losing_a_request(model, caller):
    model.apply(puppet({"call_s": 0.05}, scaling={"minReplicas": 2, "maxReplicas": 3})).wait_until_ready()
    containers = model.containers

    with caller.traffic(model.url, clients=4) as traffic:
        model.change(scaling=None).wait_for("Autoscaling", "FixedReplicas")
        eventually(lambda: len(model.kubectl.find("pods")) == 1)

    assert traffic["failures"] == []
    assert model.get("hpa") is None
    assert model.containers < containers
