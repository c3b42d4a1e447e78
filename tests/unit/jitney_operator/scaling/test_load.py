import pytest

from jitney_operator.scaling.load import NoLoadError, total


def test_the_load_is_the_sum_over_replicas():
    assert total([0.5, 2, 0], target=0.7) == 2.5


def test_a_silent_replica_counts_as_at_least_on_target():
    assert total([0, None], target=0.7) == 0.7
    assert total([2, None], target=0.7) == 4


@pytest.mark.parametrize("readings", [[], [None, None]])
def test_with_no_reading_there_is_no_number_rather_than_zero(readings):
    with pytest.raises(NoLoadError):
        total(readings, target=0.7)
