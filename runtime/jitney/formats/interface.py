"""What every format gives a worker, and what the front is told about it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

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


@dataclass(frozen=True)
class TakesItems:
    """A request is one opaque item: its payload is a `Body`, and its answer a `Reply`."""


@dataclass(frozen=True)
class TakesTensors:
    """A payload is an array of rows. Its answer is an array, or a tuple or dict of arrays, with as many rows."""

    float_dtype: str | None
    """What floats are converted to, if anything."""
    integer_dtype: str | None
    """What integers and booleans are converted to, if anything."""
    row_shape: tuple[int, ...] | None
    """The shape of the model's example, if it has one."""


Text = str | tuple[str, str]


@dataclass(frozen=True)
class TakesTexts:
    """A payload is a list of `Text` and the request's parameters. Its answer has one result for each text."""

    parameters: Mapping[str, bool | int]
    """The parameters that a request may set, with their defaults."""
    lists_lone_input: bool
    """Whether Hugging Face's convention puts the result of `{"inputs": "one text"}` in a list."""

    def with_parameters(self, given: Any) -> Self:
        """The same, with `given` over the defaults. Raises `ValueError` for anything but a flag or a count."""
        if not isinstance(given, dict):
            raise ValueError("parameters must be a mapping of names to values")
        chosen = {name: value for name, value in given.items() if value is not None}
        for name, value in chosen.items():
            if name not in self.parameters:
                raise ValueError(f"{name!r} is not a parameter of this model, which has {', '.join(self.parameters)}")
            is_flag = isinstance(self.parameters[name], bool)
            if type(value) is not (bool if is_flag else int) or (not is_flag and value < 1):
                raise ValueError(f"{name} must be {'true or false' if is_flag else 'a whole number above 0'}")
        return replace(self, parameters={**self.parameters, **chosen})


Signature = TakesItems | TakesTensors | TakesTexts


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

    def finish(self, result: Any, payload: Any) -> Any:
        """Turn one result into an answer, of types that the front can unpickle without the model's code."""
        return result

    @abstractmethod
    def warm_up(self) -> None:
        """Pay the costs of a first call, so that no request does."""
