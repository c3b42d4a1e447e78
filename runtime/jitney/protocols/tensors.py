"""A request to a tensor model: `.npy` or nested JSON lists, with one row or many."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitney.bodies.decode import Body, decode
from jitney.bodies.encode import Reply, encode
from jitney.errors import bad_input, model_failed
from jitney.formats.interface import TakesTensors

_FORMS = "send a JSON list of rows, such as [[1, 2], [3, 4]], or a .npy file as application/x-npy"


class TensorRows:
    def __init__(self, signature: TakesTensors, body: Body) -> None:
        item = decode(body)
        self._as_npy = isinstance(item, np.ndarray)
        array = _with_dtype(_numbers(item), signature)
        self._lone = _is_lone_row(array, signature.row_shape)
        self._array = array[np.newaxis] if self._lone else array
        self.count = len(self._array)
        self.size = self._array[0].size
        self.kind = (self._array.shape[1:], self._array.dtype.char)

    def payload(self, start: int, stop: int) -> NDArray[Any]:
        return self._array[start:stop]

    def reply(self, answers: Sequence[Any]) -> Reply:
        return encode(self._join(answers), as_npy=self._as_npy)

    def _join(self, answers: Sequence[Any]) -> Any:
        first = answers[0]
        if isinstance(first, dict):
            return {name: self._join([answer[name] for answer in answers]) for name in first}
        if isinstance(first, tuple):
            return [self._join(parts) for parts in zip(*answers, strict=True)]
        if any(answer.shape[1:] != first.shape[1:] for answer in answers):
            raise model_failed("the model's rows differ in shape from one batch to the next; send fewer at once")
        joined = first if len(answers) == 1 else np.concatenate(answers)
        return joined[0] if self._lone else joined


def _numbers(item: Any) -> NDArray[Any]:
    if not isinstance(item, list | np.ndarray):
        raise bad_input(f"the model takes an array, and the body is {type(item).__name__}; {_FORMS}")
    try:
        array = np.asarray(item)
    except ValueError:
        raise bad_input(f"the rows differ in length; {_FORMS}") from None
    if array.dtype.kind not in "biuf":
        raise bad_input(f"the model takes only numbers; {_FORMS}")
    if array.size == 0:
        raise bad_input(f"the array is empty; {_FORMS}")
    return array


def _with_dtype(array: NDArray[Any], signature: TakesTensors) -> NDArray[Any]:
    dtype = np.dtype((signature.float_dtype if array.dtype.kind == "f" else signature.integer_dtype) or array.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype, copy=False)
    if dtype.kind != "f" and converted is not array and not np.array_equal(converted, array):
        raise bad_input(f"the model takes {dtype}, and some values are not whole numbers in its range")
    return converted


def _is_lone_row(array: NDArray[Any], row_shape: tuple[int, ...] | None) -> bool:
    if row_shape is None:
        # Taken as many scalar rows, one caller's vector would be joined end to end with another's.
        return array.ndim <= 1
    if array.ndim - len(row_shape) not in (0, 1):
        raise bad_input(
            f"the array has shape {list(array.shape)}; send one row such as {list(row_shape)}, or a list of them"
        )
    return array.ndim == len(row_shape)
