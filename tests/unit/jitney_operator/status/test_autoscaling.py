import pytest

from jitney_operator.observed import Observed
from jitney_operator.status.autoscaling import autoscaling
from tests.unit.jitney_operator.samples import autoscaler, model


def ours(active):
    return Observed(autoscaler={"status": {"conditions": [{"type": "ScalingActive", "status": active}]}})


@pytest.mark.parametrize(
    ("observed", "metrics_rival", "finding"),
    [
        (Observed(), None, ("Unknown", "Starting")),
        (ours("True"), None, ("True", "FollowingLoad")),
        (ours("False"), None, ("False", "NoMetrics")),
        (ours("True"), "An adapter", ("False", "MetricsApiTaken")),
        (Observed(rival_autoscalers=[autoscaler()]), None, ("False", "OtherAutoscaler")),
        (Observed(rival_autoscalers=[autoscaler("model", target="other")]), None, ("False", "NameTaken")),
    ],
)
def test_the_condition_says_why_the_count_does_or_does_not_follow_the_load(observed, metrics_rival, finding):
    assert autoscaling(model(scaling={"maxReplicas": 2}), observed, metrics_rival)[:2] == finding
