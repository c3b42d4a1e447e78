"""Holds every reply to what the model gives for that input in a batch of one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import BenchmarkError

# A share of the answer's largest value. Batching and padding reorder fp32 sums, which costs about 1e-6;
# half precision or int8 would not pass.
TOLERANCE = 1e-4


class Reference:
    def __init__(self, answers: Sequence[Sequence[float]]) -> None:
        self.answers = np.array(answers)
        self.allowed = TOLERANCE * np.abs(self.answers).max(axis=1)
        for index, answer in enumerate(self.answers):
            if (np.abs(self.answers - answer).max(axis=1) <= 2 * self.allowed).sum() > 1:
                raise BenchmarkError(f"Input {index} has the same answer as another, so a swap would go unseen.")

    def check(self, order: Sequence[int], results: Sequence[Any]) -> None:
        order = list(order)
        expected = self.answers[order]
        try:
            actual = np.array(results, dtype=float)
        except (TypeError, ValueError) as error:
            raise BenchmarkError(f"its replies are not all lists of {expected.shape[1]} numbers: {error}") from error
        if actual.shape != expected.shape:
            raise BenchmarkError(f"its replies have shape {actual.shape}, not {expected.shape}")

        errors = np.abs(actual - expected).max(axis=1)
        wrong = np.flatnonzero(~(errors <= self.allowed[order]))  # Written so that NaN is wrong.
        if wrong.size:
            raise BenchmarkError(
                f"{wrong.size} of {len(order)} replies differ from the batch-of-one reference; "
                f"the first, for input {order[wrong[0]]}, by {errors[wrong[0]]:.2g}"
            )
