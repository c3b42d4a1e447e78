import math

import pytest

from jitney_operator.scaling.surge import despite_surge

TARGET = 0.7


def hpa_advice(value, metric, replicas, pods):
    """Kubernetes' rule for an Object metric, with a Value target for latency and an AverageValue one otherwise."""
    if value is None:
        return replicas
    if metric == "latency":
        return replicas if abs(value / TARGET - 1) <= 0.1 else math.ceil(value / TARGET * pods)
    return pods if abs(value / (TARGET * pods) - 1) <= 0.1 else math.ceil(value / TARGET)


@pytest.mark.parametrize("metric", ["load", "latency"])
def test_a_load_that_keeps_a_count_still_keeps_it_through_a_rollout(metric):
    raised_before = 0
    for replicas in range(1, 60):
        for percent in range(1, 120):
            value = TARGET * (percent + 0.37) / 100 * (1 if metric == "latency" else replicas)
            if hpa_advice(value, metric, replicas, replicas) == replicas:
                raised_before += hpa_advice(value, metric, replicas, replicas + 1) > replicas
                served = despite_surge(value, metric, TARGET, replicas)
                assert {hpa_advice(served, metric, replicas, pods) for pods in (replicas, replicas + 1)} == {replicas}
    assert raised_before


@pytest.mark.parametrize("value", [0.0, 9.0])
def test_a_real_change_in_load_is_passed_on(value):
    assert despite_surge(value, "load", TARGET, 5) == value
