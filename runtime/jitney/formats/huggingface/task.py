"""What sets one text task apart from another."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from jitney.errors import StartupError
from jitney.formats.interface import TakesTexts


class Task(ABC):
    auto_class: str
    """The name of the transformers class that loads the model."""
    signature: TakesTexts
    max_tokens: int | None = None

    def uses_weight(self, name: str) -> bool:
        return True

    def rewrite(self, text: str) -> str:
        """The text as the model expects it."""
        return text

    @abstractmethod
    def head(self, output: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """One row for each text, from the model's first output. It runs on the device, as part of the network."""

    @abstractmethod
    def results(self, rows: NDArray[Any], parameters: Mapping[str, Any]) -> Any:
        """What the caller gets for its rows."""


def read_json(file: Path) -> Any:
    """None if there is no such file."""
    try:
        return json.loads(file.read_bytes()) if file.exists() else None
    except ValueError as error:
        raise StartupError(f"{file} is not valid JSON ({error}); save or download the model again.") from None
