from collections import Counter
from itertools import pairwise
from statistics import mean, stdev

import pytest

from benchmarks.traffic import passes, poisson_arrivals_s


@pytest.mark.parametrize(("at_least", "times"), [(0, 1), (128, 1), (128.5, 2), (500, 4)])
def test_every_input_is_sent_equally_often(at_least, times):
    assert Counter(passes(128, at_least, seed=1)) == dict.fromkeys(range(128), times)


def test_a_faster_server_gets_more_of_the_same_order():
    assert passes(128, 512, seed=1)[:256] == passes(128, 256, seed=1) != passes(128, 256, seed=2)


def test_arrivals_have_the_offered_rate_and_exponential_gaps():
    arrivals_s = poisson_arrivals_s(5000, per_s=50, seed=1)
    gaps_s = [later - earlier for earlier, later in pairwise(arrivals_s)]
    assert arrivals_s[-1] == pytest.approx(100)
    assert stdev(gaps_s) == pytest.approx(mean(gaps_s), rel=0.05)
