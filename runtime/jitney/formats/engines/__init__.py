"""What runs a network: arrays in, arrays out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from jitney.errors import StartupError


class Engine(Protocol):
    def stage(self, inputs: Sequence[Sequence[NDArray[Any]]]) -> Any:
        """Join the pieces of each input along the first axis, and start moving them to the device."""

    def run(self, staged: Any) -> Any:
        """An array in host memory, or a tuple or dict of them."""

    def freeze(self) -> None:
        """Warm-up is over: from here on no request may wait for a compiler."""


def joined(pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


@contextmanager
def onnx_extra() -> Iterator[None]:
    """Around the imports that a plain install cannot satisfy."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise StartupError(
            f"ONNX Runtime needs {error.name}, from the onnx extra: pip install onnx onnxruntime onnxscript"
        ) from None
