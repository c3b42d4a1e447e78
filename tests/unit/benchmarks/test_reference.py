import math

import pytest

from benchmarks import BenchmarkError
from benchmarks.reference import Reference

ANSWERS = [[1.0, 0.0], [0.0, 1.0], [0.6, 0.8]]


def test_rounding_is_forgiven_and_half_precision_is_not():
    Reference(ANSWERS).check([2, 0, 2], [[0.600001, 0.8], [1.0, 0.0], [0.6, 0.799999]])
    with pytest.raises(BenchmarkError, match="1 of 1 replies differ"):
        Reference(ANSWERS).check([2], [[0.6001, 0.7998]])


def test_swapped_answers_are_caught():
    with pytest.raises(BenchmarkError, match=r"2 of 3 replies differ.*for input 1"):
        Reference(ANSWERS).check([0, 1, 2], [ANSWERS[0], ANSWERS[2], ANSWERS[1]])


@pytest.mark.parametrize(
    "results",
    [
        [[1.0, 0.0]],
        [[1.0, 0.0], [0.0]],
        [[1.0, 0.0], [math.nan, 1.0]],
        [[1.0, 0.0], [None, 1.0]],
        [[1.0, 0.0], {"error": "busy"}],
        [[[1.0, 0.0]], [[0.0, 1.0]]],
    ],
    ids=["missing", "short", "nan", "null", "error", "nested"],
)
def test_a_malformed_answer_is_caught(results):
    with pytest.raises(BenchmarkError):
        Reference(ANSWERS).check([0, 1], results)


def test_inputs_whose_answers_could_be_swapped_unseen_are_refused():
    with pytest.raises(BenchmarkError, match="swap would go unseen"):
        Reference([[1.0, 0.0], [1.0, 1e-6]])
