"""How long a batch takes, learned from the batches that have run."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# What a batch costs outside the model: two messages and two wake-ups. Without it, a very quick model would seem to
# gain nothing from batching.
_HAND_OVER_S = 200e-6
_SAMPLES_PER_CELL = 5
_HALF_LIFE_BATCHES = 100
_LEAST_WEIGHT = 0.01
_REFIT_AFTER_S = 0.25
# While the fit foretells each batch about this well, it is made again only once in so many.
_UNSURPRISING = 0.15
_REFIT_AFTER_BATCHES = 32


class Cost(NamedTuple):
    """A batch's time, as a function of its rows and of the size that they are padded to. No term is negative."""

    per_batch: float = 0.0
    per_row: float = 0.0
    per_padded_unit: float = 0.0
    per_padded_unit_pair: float = 0.0
    """Attention: within a row, every unit looks at every other."""
    per_row_pair: float = 0.0
    per_volume_squared: float = 0.0
    """This term and the last bend the curve upwards, as when a batch outgrows the processor's cache."""

    def seconds(self, rows: int, size: float) -> float:
        a, b, c, d, e, f = self
        return _HAND_OVER_S + a + rows * (b + size * (c + size * d) + rows * (e + size * size * f))


def _terms(rows: int, size: float) -> tuple[float, ...]:
    return 1, rows, rows * size, rows * size * size, rows * rows, (rows * size) ** 2


@dataclass
class _Cell:
    """The latest batches of about the same rows and size: each one's seconds, rows and size."""

    samples: deque[tuple[float, int, int]] = field(default_factory=lambda: deque(maxlen=_SAMPLES_PER_CELL))
    last_batch: int = 0


class CostModel:
    """Fits a `Cost` to one typical batch from each cell.

    Cells keep a million batches of one shape from drowning what is known of the others. Their medians shed outliers.
    Their weights fade with age, so the fit follows a machine that changes speed, but never to nothing, so a long calm
    does not erase what large batches cost.
    """

    def __init__(self) -> None:
        self.cost = Cost()
        self._cells: dict[tuple[int, int], _Cell] = {}
        self._batches = self._fitted_batches = 0
        self._unfitted_s = 0.0

    def observe(self, rows: int, size: int, seconds: float) -> None:
        key = ((rows - 1).bit_length(), int(2 * math.log2(size)))
        cell = self._cells.get(key) or self._cells.setdefault(key, _Cell())
        cell.samples.append((max(seconds, 1e-6), rows, size))
        self._batches = cell.last_batch = self._batches + 1
        self._unfitted_s += seconds + _HAND_OVER_S
        if len(cell.samples) <= 3 or (self._unfitted_s >= _REFIT_AFTER_S and self._is_in_doubt(rows, size, seconds)):
            self._unfitted_s, self._fitted_batches = 0.0, self._batches
            self.cost = self._fit()

    def _is_in_doubt(self, rows: int, size: int, seconds: float) -> bool:
        is_old = self._batches - self._fitted_batches >= _REFIT_AFTER_BATCHES
        return is_old or not math.isclose(self.cost.seconds(rows, size), seconds, rel_tol=_UNSURPRISING)

    def _fit(self) -> Cost:
        terms, weights = [], []
        for cell in self._cells.values():
            seconds, rows, size = sorted(cell.samples)[(len(cell.samples) - 1) // 2]
            freshness = max(0.5 ** ((self._batches - cell.last_batch) / _HALF_LIFE_BATCHES), _LEAST_WEIGHT)
            weights.append(math.sqrt(freshness * len(cell.samples)))
            # Divided by the time, so that errors are relative, and a batch that stalled has little pull.
            terms.append([term * weights[-1] / seconds for term in _terms(rows, size)])
        return Cost(*_nonnegative_least_squares(np.array(terms), np.array(weights)).tolist())


def _nonnegative_least_squares(matrix: NDArray[np.float64], target: NDArray[np.float64]) -> NDArray[np.float64]:
    """Add the most helpful column while one clearly helps, and drop any that turns negative.

    SciPy's solver would weigh more than the rest of the front, and would not break ties our way: of columns that the
    data cannot tell apart, the earliest wins. So a model seen only with one row is taken to batch for free, and is
    given a large batch to learn from.
    """
    scale = np.linalg.norm(matrix, axis=0)
    matrix = matrix / scale
    solution = np.zeros(matrix.shape[1])
    for _ in range(2 * len(solution)):
        gains = np.round(matrix.T @ (target - matrix @ solution) / np.linalg.norm(target), 9)
        if gains.max() < 1e-4:
            break
        used = solution > 0
        used[gains.argmax()] = True
        while used.any():
            solution[:] = 0
            solution[used] = np.linalg.lstsq(matrix[:, used], target)[0]
            if solution.min() >= 0:
                break
            used[solution.argmin()] = False
    return np.asarray(solution / scale)
