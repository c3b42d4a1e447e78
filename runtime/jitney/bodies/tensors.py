"""Arrays by name, which is how the Open Inference Protocol carries everything."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitney.bodies.encode import as_array, as_json
from jitney.errors import bad_input, model_failed

Tensors = dict[str, NDArray[Any]]
"""Text and bytes are in arrays of objects, each of them `bytes`."""


def as_tensors(result: Any) -> Tensors:
    """A dict's keys name its tensors; any other result is the one tensor `output`."""
    result = getattr(result, "body", result)
    named = result if isinstance(result, Mapping) else {"output": result}
    return {str(name): as_tensor(value) for name, value in named.items()}


def as_tensor(value: Any) -> NDArray[Any]:
    """Numbers and text keep their shape, a lone one is `[1]`, and anything else goes as JSON."""
    array = as_array(value)
    if array is None and isinstance(value, list | tuple | int | float):
        with suppress(ValueError, RuntimeError, TypeError):
            array = np.asarray(value)
        if array is None or array.dtype.kind not in "biuf":  # NumPy would turn [1, "a"] into two texts.
            array = np.array(value, object) if array is not None else np.fromiter(value, object)  # type: ignore[arg-type]
    elif array is None:
        array = np.fromiter([value], object)
    if array.dtype.kind not in "biuf":
        array = np.fromiter(map(_as_bytes, array.flat), object, array.size).reshape(array.shape)
    return np.atleast_1d(array)


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else as_json(value)


def as_numbers(values: Any, dtype: str | np.dtype[Any] | None, label: str) -> NDArray[Any]:
    """Nested lists or an array, as `dtype`. A float may lose digits, but no other value changes."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise bad_input(f"the rows of {label} differ in length; give each the same") from None
    if array.dtype.kind not in "biuf":
        raise bad_input(f"{label} takes only numbers")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype or array.dtype, copy=False)
    if converted.dtype.kind != "f" and converted is not array and not np.array_equal(converted, array):
        raise bad_input(f"{label} takes {converted.dtype}, and some values are not whole numbers in its range")
    return converted


def by_name(output: Any, name: str = "") -> Tensors:
    """A network's output: an array is `output`, a tuple's arrays are `output_0` and so on, and a dict names its own."""
    if isinstance(output, Mapping):
        parts = {f"{name}.{key}" if name else str(key): part for key, part in output.items()}
    elif isinstance(output, tuple | list):
        parts = {f"{name or 'output'}_{index}": part for index, part in enumerate(output)}
    else:
        return {name or "output": output}
    return {full: array for key, part in parts.items() for full, array in by_name(part, key).items()}


def map_arrays(function: Callable[..., Any], *outputs: Any) -> Any:
    """Call `function` with the matching arrays of outputs that are nested alike, and nest its results the same."""
    first = outputs[0]
    if isinstance(first, dict):
        return {name: map_arrays(function, *(output[name] for output in outputs)) for name in first}
    if isinstance(first, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(*outputs, strict=True))
    return function(*outputs)


def join_rows(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else map_arrays(_concatenate, *outputs)


def _concatenate(*arrays: NDArray[Any]) -> NDArray[Any]:
    if len({array.shape[1:] for array in arrays}) > 1:
        raise model_failed("the model's rows differ in shape from one batch to the next; send fewer at once")
    return np.concatenate(arrays)
