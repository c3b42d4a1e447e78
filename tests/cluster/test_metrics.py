"""The other things that a model can be scaled on."""

from contextlib import ExitStack

from tests.cluster.kubectl import eventually
from tests.cluster.model import Model, busy


def conditions(autoscaler):
    return {each["type"]: each["reason"] for each in autoscaler["status"]["conditions"]}


def test_each_metric_moves_a_real_hpa_with_its_default_target(kubectl, caller):
    metrics = ("queueDepth", "concurrency", "latency")
    models = [Model(kubectl, each.lower()).apply(busy(scaling={"maxReplicas": 2, "metric": each})) for each in metrics]

    with ExitStack() as crowds:
        for model in models:
            crowds.enter_context(caller.traffic(model.wait_until_ready().url, http=40))
        for model in models:
            eventually(lambda model=model: conditions(model.get("hpa"))["ScalingLimited"] == "TooManyReplicas")
            model.wait_for_replicas(2)

    for model in models:
        assert eventually(lambda model=model: 1 in model.rescales)


def test_an_external_autoscaler_has_the_count_to_itself(kubectl, model):
    model.apply(busy(scaling={"metric": "external"})).wait_until_ready().wait_for("Autoscaling", "External")
    assert model.get("hpa") is None

    kubectl("scale", "deployment/model", "--replicas=2")
    model.wait_for_replicas(2)
    kubectl("scale", "deployment/model", "--replicas=0")
    model.wait_for("Ready", "ScaledToZero")

    model.change(suspend=True).wait_for("Ready", "Suspended")
    model.change(suspend=False).wait_for_replicas(1)
