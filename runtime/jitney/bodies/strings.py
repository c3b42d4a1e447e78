"""Tensors of text and bytes. They are arrays of objects, and on the wire each element follows its length."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LENGTH = struct.Struct("<I")


def pack(array: NDArray[Any]) -> bytes:
    return b"".join(_LENGTH.pack(len(element)) + element for element in array.flat)


def unpack(raw: bytes | memoryview) -> NDArray[Any]:
    """Flat. Raises `ValueError` if the bytes are cut short."""
    return np.fromiter(_elements(raw), object)


def decoded(array: NDArray[Any]) -> NDArray[Any]:
    """With `str` for `bytes`; numbers stay as they are. Raises `UnicodeDecodeError`."""
    if array.dtype != object:
        return array
    return np.fromiter((element.decode() for element in array.flat), object).reshape(array.shape)


def _elements(raw: bytes | memoryview) -> Iterator[bytes]:
    end = 0
    while end < len(raw):
        start = end + _LENGTH.size
        if start > len(raw) or (end := start + _LENGTH.unpack_from(raw, end)[0]) > len(raw):
            raise ValueError("the bytes end within an element")
        yield bytes(raw[start:end])
