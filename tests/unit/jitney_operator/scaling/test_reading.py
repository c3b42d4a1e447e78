import pytest

from jitney_operator.scaling.reading import reading_of
from jitney_spec.demand import STEPS, Demand
from tests.unit.jitney_operator.samples import model


def steady(load, idle_s=0.0):
    return Demand(load=[load] * STEPS, idle_s=idle_s)


def test_a_silent_replica_neither_lowers_the_count_nor_lets_the_model_sleep():
    reading = reading_of(model(), 2, [steady(0.7, idle_s=9), None], "load")
    assert (reading.needed, reading.idle_s, reading.silent) == (2, 0, 1)


def test_a_replica_that_has_only_just_become_ready_raises_nothing():
    assert reading_of(model(), 2, [steady(1.4), Demand(load=[], idle_s=0)], "load").needed == 2


def test_pods_that_are_not_ready_do_not_keep_the_count_up():
    assert reading_of(model(), 5, [steady(0.2), steady(0.2)], "load").needed == 1


def test_the_model_is_as_idle_as_its_least_idle_replica():
    assert reading_of(model(), 2, [steady(0, idle_s=9), steady(0, idle_s=4)], "external").idle_s == 4


@pytest.mark.parametrize(
    ("reports", "why"), [([], "no replica is ready"), ([None], "port 8082"), ([Demand(load=[1])], "too old")]
)
def test_with_no_report_there_is_a_reason_and_no_number(reports, why):
    reading = reading_of(model(), 1, reports, "latency")
    assert (reading.value, reading.needed) == (None, None)
    assert why in reading.why_no_value("latency")
