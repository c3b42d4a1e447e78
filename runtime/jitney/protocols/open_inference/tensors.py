"""The protocol's datatypes, and its two encodings of a tensor: a list of values, or raw bytes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitney.bodies import strings
from jitney.bodies.tensors import as_numbers
from jitney.errors import bad_input, model_failed

DTYPES = {
    "BOOL": "bool",
    **{f"{kind.upper()}{bits}": f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BYTES": "object",
}
_DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}
_MOST_AXES = 32


def datatype_of(dtype: str) -> str:
    if dtype not in _DATATYPES:
        raise model_failed(f"the model has a tensor of {dtype}, which the protocol cannot carry; convert it")
    return _DATATYPES[dtype]


def from_values(name: str, datatype: str, shape: Sequence[int], values: Any) -> NDArray[Any]:
    """`values` may be flat or nested."""
    dtype = _dtype(name, datatype)
    if datatype != "BYTES":
        return _shaped(name, as_numbers(values, dtype, name), shape)
    elements = [value.encode() if isinstance(value, str) else value for value in _leaves(values)]
    if not all(isinstance(element, bytes) for element in elements):
        raise bad_input(f"{name} is BYTES, so each of its values must be a string")
    return _shaped(name, np.fromiter(elements, object), shape)


def from_raw(name: str, datatype: str, shape: Sequence[int], raw: bytes | memoryview) -> NDArray[Any]:
    dtype = _dtype(name, datatype)
    if datatype == "BYTES":
        return _shaped(name, _unpacked(name, raw), shape)
    if len(raw) % dtype.itemsize:
        raise bad_input(f"{name} has {len(raw)} bytes, and each {datatype} takes {dtype.itemsize}; check its datatype")
    array = np.frombuffer(raw, np.uint8) != 0 if datatype == "BOOL" else np.frombuffer(raw, dtype.newbyteorder("<"))
    return _shaped(name, np.require(array, dtype, ["ALIGNED", "WRITEABLE"]), shape)


def to_values(name: str, array: NDArray[Any]) -> Any:
    """Flat, and ready for JSON."""
    if array.dtype != object:
        return array.ravel().astype(array.dtype.newbyteorder("="), copy=False)
    try:
        return strings.decoded(array).ravel().tolist()
    except UnicodeDecodeError:
        raise bad_input(f"{name} is not UTF-8, so JSON cannot carry it; ask for it with binary_data") from None


def to_raw(array: NDArray[Any]) -> bytes:
    if array.dtype == object:
        return strings.pack(array)
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _dtype(name: str, datatype: str) -> np.dtype[Any]:
    if datatype not in DTYPES:
        raise bad_input(f"{name} has the datatype {datatype!r}; use one of {', '.join(DTYPES)}")
    return np.dtype(DTYPES[datatype])


def _shaped(name: str, array: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    if len(shape) > _MOST_AXES or min(shape, default=0) < 0 or math.prod(filter(None, shape)) > 2**40:
        raise bad_input(f"{name} cannot have the shape {list(shape[:_MOST_AXES])}; give its true lengths")
    if array.size != math.prod(shape):
        raise bad_input(f"{name} has {array.size} values, and its shape {list(shape)} needs {math.prod(shape)}")
    return array.reshape(shape)


def _leaves(values: Any) -> list[Any]:
    level = [values]
    while level and all(isinstance(value, list) for value in level):
        level = [inner for value in level for inner in value]
    return level


def _unpacked(name: str, raw: bytes | memoryview) -> NDArray[Any]:
    try:
        return strings.unpack(raw)
    except ValueError:
        remedy = "put each element's length, as four little-endian bytes, before it"
        raise bad_input(f"{name} is cut short; {remedy}") from None
