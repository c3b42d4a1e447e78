from dataclasses import replace

import pytest

from jitney_operator.observed import Reading
from jitney_operator.settings import Mode
from jitney_operator.status.autoscaling import autoscaling
from tests.unit.jitney_operator.samples import SITE, autoscaler, model, running

SCALED = model(scaling={"maxReplicas": 2})
CALM = Reading(0.1, 1, asked=1)
TAKEN = replace(SITE, metrics_rival="An adapter")


def seen(active=None, reading=CALM, replicas=1, **more):
    conditions = [{"type": "ScalingActive", "status": active, "message": "the HPA's words"}] if active else []
    return running(SCALED, replicas, autoscaler={"status": {"conditions": conditions}}, reading=reading, **more)


@pytest.mark.parametrize(
    ("observed", "site", "finding", "words"),
    [
        (seen(), SITE, ("Unknown", "Starting"), ""),
        (seen("True"), SITE, ("True", "FollowingLoad"), "a load of 0.7"),
        (seen("True", replace(CALM, asked=2, silent=1)), SITE, ("True", "FollowingLoad"), "1 of 2 replicas do not"),
        (seen("True", Reading(9, 13, asked=2), 2), SITE, ("True", "AtMaxReplicas"), ""),
        (seen("False"), SITE, ("False", "NoMetrics"), "the HPA's words"),
        (seen("True", None), SITE, ("False", "NoMetrics"), "no replica is ready"),
        (seen(None, Reading(asked=1, silent=1)), TAKEN, ("False", "NoMetrics"), "port 8082"),
        (seen(), TAKEN, ("True", "FollowingLoad"), "no HorizontalPodAutoscaler"),
        (seen(), replace(TAKEN, mode=Mode.HPA), ("False", "MetricsApiTaken"), "autoscaling.mode"),
        (seen(rival_scaler=autoscaler()), SITE, ("False", "OtherAutoscaler"), "theirs"),
        (seen(rival_autoscalers=[autoscaler("model", target="other")]), SITE, ("False", "NameTaken"), ""),
    ],
)
def test_the_condition_says_why_the_count_does_or_does_not_follow_the_load(observed, site, finding, words):
    found = autoscaling(SCALED, observed, site)
    assert found[:2] == finding
    assert words in found.message


def test_it_says_when_a_runtime_is_too_old_to_fall_asleep():
    found = autoscaling(model(scaling={"minReplicas": 0}), seen(reading=replace(CALM, has_old_runtime=True)), SITE)
    assert found.reason == "NoMetrics"
    assert "restartedAt" in found.message
