"""For a very quick model, find the request that failed a batch here in the worker.

The front's own search takes a round trip for each step, which would be most of such a model's time. But only the front
can make batches smaller, so once failures are common they are left to it.
"""

from collections.abc import Sequence
from typing import Any

from jitney.errors import OutOfMemory
from jitney.formats.interface import Predictor
from jitney.workers import failures
from jitney.workers.messages import QUICK_S

_MOST_GUILTY = 3
_ROWS_TO_TRUST = 500


class _TooMany(Exception):
    pass


class Halves:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._quick_rows = 0
        """Answered in quick calls, since the last slow one or the last failure that was left to the front."""
        self._guilty = 0

    def succeeded(self, rows: int, seconds: float) -> None:
        self._quick_rows = self._quick_rows + rows if seconds < QUICK_S else self._quick_rows // 2

    def search(self, payloads: Sequence[Any], error: BaseException) -> list[Any] | None:
        """A result or an error for each request of a failed batch. None leaves that to the front."""
        self._guilty = 0
        try:
            return self._halve(payloads, error) if self._quick_rows >= _ROWS_TO_TRUST else None
        except _TooMany:
            self._quick_rows = 0
            return None

    def _halve(self, payloads: Sequence[Any], error: BaseException) -> list[Any]:
        failure = failures.for_caller(error)
        self._guilty += len(payloads) == 1
        if self._guilty > _MOST_GUILTY or isinstance(failure, OutOfMemory):
            raise _TooMany
        if len(payloads) > 1:
            return [*self._run(payloads[: len(payloads) // 2]), *self._run(payloads[len(payloads) // 2 :])]
        if failure is not error:
            failure.__cause__ = error
        return [failure]

    def _run(self, payloads: Sequence[Any]) -> Sequence[Any]:
        predictor = self._predictor
        try:  # Prepared anew, since the model may have changed its items.
            return predictor.predict(predictor.collate(list(map(predictor.prepare, payloads))))
        except BaseException as caught:
            failures.exit_if_cuda_is_broken(caught)
            errors = [caught]
        # Out here, or each half's error would be chained to this one; and in no variable, which would make a cycle.
        return self._halve(payloads, errors.pop())
