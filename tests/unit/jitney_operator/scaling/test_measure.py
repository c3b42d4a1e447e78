import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitney_operator.scaling.measure import measure, replicas_for
from jitney_spec.demand import STEP_S, STEPS, Demand

TARGET = 0.7


def history(*spells):
    """From (seconds, value) pairs, newest first."""
    return [value for seconds, value in spells for _ in range(round(seconds / STEP_S))][:STEPS]


def load(*spells):
    return Demand(load=history(*spells))


def test_it_is_the_sum_over_the_replicas():
    assert measure([load((60, 0.5)), load((60, 0.8))], "load", TARGET) == pytest.approx(1.3)


def test_work_that_moved_to_a_new_replica_counts_once():
    old, new = load((5, 0.5), (55, 1.0)), load((5, 0.5))
    assert measure([old, new], "load", TARGET) == pytest.approx(1.0)


def test_a_burst_shows_in_full_within_two_seconds():
    assert measure([load((2, 4.0), (58, 0.5))], "load", TARGET) == pytest.approx(4.0)


@pytest.mark.parametrize("length_s", [2, 6, 60])
def test_a_burst_is_held_unchanged_until_an_hpa_has_looked(length_s):
    for age_s in range(2, 19):
        burst = load((max(0, age_s - length_s), 0.5), (min(age_s, length_s), 4.0), (60, 0.5))
        assert measure([burst], "load", TARGET) == pytest.approx(4.0)


def test_it_falls_to_zero_once_the_peak_has_passed():
    assert measure([load((40, 0.0), (20, 4.0))], "load", TARGET) == 0


def test_work_taken_over_from_replicas_that_left_is_no_burst():
    stayers = [load((1.5, 0.85), (2, 0.6), (60, 0.15))] * 4
    assert measure(stayers, "load", TARGET) < 4 * TARGET


def test_a_burst_stays_held_when_the_replicas_that_it_asked_for_arrive():
    reports = [load((10, 0.0), (2, 3.0), (48, 0.5)), *[load((3, 0.0))] * 4]
    assert measure(reports, "load", TARGET) == pytest.approx(3.0)


def test_chance_is_no_burst():
    chance = random.Random(0)
    for _ in range(200):
        noisy = Demand(load=[max(0, chance.gauss(0.5, 0.2)) for _ in range(STEPS)])
        assert measure([noisy], "load", TARGET) < TARGET


def test_with_no_report_there_is_no_number():
    assert measure([], "load", TARGET) is None
    assert measure([None, Demand(load=[])], "load", TARGET) is None
    assert measure([load((60, 1.0))], "latency", TARGET) is None


def test_latency_is_a_mean_and_asks_for_a_bounded_multiple_of_the_ready_replicas():
    def advice(*latencies):
        value = measure([Demand(load=[], latency=history((60, each))) for each in latencies], "latency", 0.5)
        return value, replicas_for(value, "latency", 0.5, current=4, ready=len(latencies))

    assert advice(0.5, 1.0) == (0.75, 3)
    assert advice(500, 500) == (1.5, 6)


@pytest.mark.parametrize(("value", "replicas"), [(7.0, 10), (7.6, 10), (6.4, 10), (7.8, 12), (6.2, 9), (0, 0)])
def test_advice_changes_only_outside_the_tolerance(value, replicas):
    assert replicas_for(value, "load", TARGET, current=10, ready=3) == replicas


@given(st.lists(st.lists(st.floats(0, 100), min_size=1, max_size=STEPS), min_size=1, max_size=4), st.integers(1, 3))
def test_a_silent_replica_is_never_the_one_that_can_be_spared(histories, silent):
    heard = [Demand(load=values) for values in histories]
    with_silent = measure([*heard, *[None] * silent], "load", TARGET)
    assert with_silent >= measure(heard, "load", TARGET) + silent * TARGET - 1e-9
