"""What runs a network: arrays in, arrays out."""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray


class Engine(Protocol):
    def stage(self, inputs: Sequence[Sequence[NDArray[Any]]]) -> Any:
        """Join the pieces of each input along the first axis, and start moving them to the device."""

    def run(self, staged: Any) -> Any:
        """An array in host memory, or a tuple or dict of them."""

    def freeze(self) -> None:
        """Warm-up is over: from here on no request may wait for a compiler."""
