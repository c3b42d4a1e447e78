"""A request to a tensor model: an array for each input, with one row or many."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jitney.bodies.decode import decode_by_content
from jitney.bodies.encode import Reply, encode
from jitney.bodies.tensors import Tensors, as_numbers, as_tensor, by_name, join_rows, map_arrays
from jitney.errors import bad_input
from jitney.formats.signature import TakesTensors, TensorSpec
from jitney.protocols.rows.given import Headers, Parameters, Query, body_of
from jitney.protocols.rows.names import matched, renamed_if_lone

_FORMS = (
    "send a JSON list of rows, such as [[1, 2], [3, 4]], or a .npy file as application/x-npy; "
    "for several inputs, a JSON object or a multipart body with one of those for each name"
)
_KINDS = {"f": "floats", "i": "integers", "u": "integers", "b": "booleans", "O": "text"}


class TensorRows:
    def __init__(self, signature: TakesTensors, given: Mapping[str, Any], *, as_npy: bool = False) -> None:
        self._signature, self._as_npy = signature, as_npy
        given = matched(given, [spec.name for spec in signature.inputs])
        arrays = [_converted(given[spec.name], spec) for spec in signature.inputs]
        self._lone = signature.has_rows and _is_lone_row(arrays, signature.inputs)
        self._arrays = [array[np.newaxis] for array in arrays] if self._lone else arrays
        for spec, array, sent in zip(signature.inputs, self._arrays, arrays, strict=True):
            if not _fits(array.shape, spec, signature):
                raise bad_input(f"{spec.name} has shape {list(sent.shape)}; {_expected(spec, signature)}")

        self.splits = signature.has_rows
        self.count = len(self._arrays[0]) if self.splits else 1
        if self.splits and any(len(array) != self.count for array in self._arrays):
            raise bad_input("the inputs differ in their first axis, which counts rows; give each as many")
        self.size = sum(array.size for array in self._arrays) // self.count
        self.kind: Hashable = tuple((array.shape[1:], array.dtype.char) for array in self._arrays)

    @classmethod
    def from_body(cls, signature: TakesTensors, headers: Headers, data: bytes | memoryview, query: Query) -> Self:
        item = decode_by_content(body_of(headers, data), takes_text=False)
        if isinstance(item, list | np.ndarray) and len(signature.inputs) == 1:
            item = {signature.inputs[0].name: item}
        if not isinstance(item, dict):
            names = ", ".join(spec.name for spec in signature.inputs)
            raise bad_input(f"the model takes {names}, and the body is {type(item).__name__}; {_FORMS}")
        return cls(signature, item, as_npy=any(isinstance(value, np.ndarray) for value in item.values()))

    @classmethod
    def from_tensors(cls, signature: TakesTensors, headers: Headers, tensors: Tensors, parameters: Parameters) -> Self:
        """This caller has stated each type, so one of another kind is a mistake, and is not converted."""
        if not signature.declared:
            tensors = dict(renamed_if_lone(tensors, [spec.name for spec in signature.inputs]))
        for spec in signature.inputs:
            sent = tensors[spec.name].dtype if spec.name in tensors and not spec.integer_dtype else None
            if sent is not None and _KINDS[sent.kind] != _KINDS[np.dtype(spec.dtype).kind]:
                raise bad_input(f"{spec.name} holds {_KINDS[sent.kind]}, and the model takes {spec.dtype}; send that")
        return cls(signature, tensors)

    def payload(self, start: int, stop: int) -> list[NDArray[Any]]:
        return [array[start:stop] for array in self._arrays] if self.splits else self._arrays

    def as_reply(self, answers: Sequence[Any]) -> Reply:
        output = self._output(answers)
        return encode(output, as_npy=self._as_npy and getattr(output, "dtype", object) != np.dtype(object))

    def as_tensors(self, answers: Sequence[Any]) -> Tensors:
        arrays, outputs = by_name(self._output(answers)), self._signature.outputs
        if len(arrays) == len(outputs) == 1:
            arrays = {outputs[0].name: arrays.popitem()[1]}
        return {name: as_tensor(array) for name, array in arrays.items()}

    def _output(self, answers: Sequence[Any]) -> Any:
        output = join_rows(answers)
        return map_arrays(lambda array: array[0], output) if self._lone else output


def _converted(values: Any, spec: TensorSpec) -> NDArray[Any]:
    if spec.dtype == "object":
        array = _texts(values, spec.name)
    else:
        array = as_numbers(values, None, spec.name)
        array = as_numbers(
            array, spec.dtype if array.dtype.kind == "f" else spec.integer_dtype or spec.dtype, spec.name
        )
    if array.size == 0:
        raise bad_input(f"{spec.name} is empty; send at least one value")
    return array


def _texts(values: Any, name: str) -> NDArray[Any]:
    try:
        array = np.array(values, object)
        texts = [value if isinstance(value, str) else value.decode() for value in array.flat]
    except (AttributeError, ValueError):
        raise bad_input(f"{name} takes only UTF-8 text, in rows of one length") from None
    return np.array(texts, object).reshape(array.shape)


def _is_lone_row(arrays: Sequence[NDArray[Any]], specs: Sequence[TensorSpec]) -> bool:
    if specs[0].shape is None:
        # Taken as many scalar rows, one caller's vector would be joined end to end with another's.
        return all(array.ndim <= 1 for array in arrays)
    return arrays[0].ndim == len(specs[0].shape) - 1


def _fits(shape: tuple[int, ...], spec: TensorSpec, signature: TakesTensors) -> bool:
    if spec.shape is None:
        return bool(shape) or not signature.has_rows
    return spec.allows(shape) if signature.declared else len(shape) == len(spec.shape)


def _expected(spec: TensorSpec, signature: TakesTensors) -> str:
    if spec.shape is None:
        return "give it a first axis that counts rows"
    if not signature.declared:
        return f"send one row such as {list(spec.shape[1:])}, or a list of them"
    return f"the model takes {spec.dtype} of shape {list(spec.shape)}, where -1 is any length"
