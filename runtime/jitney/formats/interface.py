"""What every format gives a worker."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jitney.formats.signature import Signature
from jitney_spec import Spec


@dataclass(frozen=True)
class Placement:
    """One copy of a model: where its files are, and what it may use."""

    spec: Spec
    path: Path
    device: str
    threads: int
    artifacts: Mapping[str, Path] = field(default_factory=dict)
    python: str = sys.executable
    """The interpreter for its worker, which is another if the model's requirements were installed."""
    hides_gpus: bool = False


class Predictor(ABC):
    """A loaded model, cut into the steps that a worker can overlap.

    `predict` always runs on the thread that loaded the model. The other steps may run on another, meanwhile.
    """

    signature: Signature

    def prepare(self, payload: Any) -> Any:
        """Turn one request into an item. An exception fails that request alone."""
        return payload

    def collate(self, items: list[Any]) -> Any:
        """Turn the items into whatever `predict` takes, on the model's device."""
        return items

    @abstractmethod
    def predict(self, batch: Any) -> Sequence[Any]:
        """One result for each item. An exception in a slot fails that item alone."""

    def stream(self, item: Any, payload: Any) -> Generator[Any, None, None]:
        """Any number of results for one item. Called only if the signature says that the model streams."""
        raise NotImplementedError

    def finish(self, result: Any, payload: Any) -> Any:
        """Turn one result into an answer, of types that the front can unpickle without the model's code."""
        return result

    @abstractmethod
    def warm_up(self) -> None:
        """Pay the costs of a first call, so that no request does."""
