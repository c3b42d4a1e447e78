import pytest

from jitney_operator.observed import Observed
from jitney_operator.reconcile.room import max_unavailable
from tests.unit.jitney_operator.samples import live_deployment, model, pod, running, without_room


def allowed(wanted, old, *, new=0, granted=0, blocked=True, **rollout):
    newer = model(latencyTarget="1s", rollout=rollout)
    live = live_deployment(newer, wanted)
    live["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] = granted
    pods = [*running(model(), old).pods, *[pod(live)] * new, without_room(live) if blocked else pod(live, ready=False)]
    return max_unavailable(newer, Observed(deployment=live, pods=pods))


def test_nothing_is_given_up_while_the_new_pod_has_a_node():
    assert allowed(4, 4, blocked=False) == 0


@pytest.mark.parametrize(("wanted", "unavailable"), [(4, 1), (6, 3)])
def test_with_no_room_one_of_those_that_serve_is_given_up(wanted, unavailable):
    assert allowed(wanted, 4) == unavailable


@pytest.mark.parametrize("blocked", [True, False])
def test_losing_that_one_does_not_give_up_a_second(blocked):
    assert allowed(4, 3, granted=1, blocked=blocked) == 1


def test_it_is_taken_back_when_room_appears_or_the_rollout_ends():
    assert allowed(4, 3, new=1, granted=1, blocked=False) == 0
    assert allowed(4, 0, new=3, granted=1) == 0


def test_the_only_replica_stays_unless_downtime_is_allowed():
    assert (allowed(1, 1), allowed(3, 1), allowed(1, 1, granted=1)) == (0, 0, 0)
    assert allowed(1, 1, allowDowntime=True) == 1
