from dataclasses import replace

import pytest

from jitney_operator.observed import Observed, Reading
from jitney_operator.reconcile.pacer import Peak
from jitney_operator.reconcile.replicas import wanted_replicas
from jitney_operator.settings import Mode
from tests.unit.jitney_operator.samples import SITE, autoscaler, model, running

SCALED = model(scaling={"maxReplicas": 20})


def wanted(current, reading, site=SITE):
    return wanted_replicas(SCALED, running(SCALED, current, reading=reading, autoscaler=autoscaler("model")), site)


@pytest.mark.parametrize(("needed", "count"), [(None, 10), (1, 10), (11, 10), (15, 15), (99, 20)])
def test_beside_an_hpa_the_operator_only_raises_and_only_for_a_burst(needed, count):
    assert wanted(10, Reading(needed=needed)) == count


def test_a_burst_raises_nothing_that_no_hpa_would_lower():
    assert wanted(1, Reading(needed=9), replace(SITE, mode=Mode.HPA, metrics_rival="An adapter")) == 1


@pytest.mark.parametrize(
    ("needed", "lately", "count"), [(None, 0, 10), (11, 11, 11), (0, 15, 10), (2, 4, 4), (0, 0, 1)]
)
def test_alone_it_rises_at_once_and_falls_to_the_recent_peak(needed, lately, count):
    assert wanted(10, Reading(needed=needed, needed_lately=lately), replace(SITE, mode=Mode.DIRECT)) == count


def test_a_peak_is_forgotten_after_its_window():
    peak = Peak()
    assert [peak.note(count, now, 10) for now, count in ((0, 5), (4, 3), (9, 1), (10, 1), (14, 1))] == [5, 5, 5, 3, 1]


def test_a_model_that_may_sleep_starts_awake():
    assert wanted_replicas(model(scaling={"minReplicas": 0}), Observed(), SITE) == 1


def test_an_external_autoscalers_count_stands_and_so_does_its_zero_but_not_ours():
    external = model(scaling={"metric": "external", "minReplicas": 2})
    assert [wanted_replicas(external, running(external, count), SITE) for count in (0, 1, 50)] == [0, 1, 50]

    suspended = {"conditions": [{"type": "Autoscaling", "reason": "Suspended"}]}
    resumed = model(scaling={"metric": "external", "minReplicas": 2}, status=suspended)
    assert wanted_replicas(resumed, running(external, 0), SITE) == 2
