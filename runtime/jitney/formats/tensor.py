"""A `torch.nn.Module`, as a `Predictor` that joins its requests' rows and splits them again."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from jitney.errors import StartupError, bad_input, model_failed
from jitney.formats.engines.buckets import bucket, buckets
from jitney.formats.engines.pytorch import TorchEngine
from jitney.formats.interface import Placement, Predictor, TakesTensors

_ABOUT_SHAPES = re.compile(r"shape|size|dimension|channels", re.IGNORECASE)


class TensorModel(Predictor):
    def __init__(self, module: torch.nn.Module, example: Any, placement: Placement) -> None:
        spec = placement.spec
        if spec.runtime.compile and example is None:
            raise StartupError("runtime.compile needs an input to compile for; set `example` to one row in the file.")
        if isinstance(example, torch.Tensor):
            example = example.detach().cpu()
            example = example.float() if example.dtype == torch.bfloat16 else example
        self._example = None if example is None else np.asarray(example)
        self.signature = _signature(module, self._example)
        self._engine = TorchEngine(module, placement)
        self._padded_rows = buckets(1, spec.batching.max_batch_size) if spec.runtime.compile else ()
        self._shape_that_works: tuple[int, ...] | None = None

    def collate(self, items: list[NDArray[Any]]) -> tuple[list[int], tuple[int, ...], Any]:
        counts = [len(item) for item in items]
        if spare := bucket(sum(counts), self._padded_rows) - sum(counts):
            items = [*items, np.repeat(items[-1][-1:], spare, axis=0)]
        return counts, items[0].shape[1:], self._engine.stage([items])

    def predict(self, batch: tuple[list[int], tuple[int, ...], Any]) -> Sequence[Any]:
        counts, row_shape, staged = batch
        try:
            output = self._engine.run(staged)
        except (RuntimeError, ValueError, IndexError) as error:
            self._blame_input(error, row_shape)
            raise
        self._shape_that_works = row_shape
        rows = bucket(sum(counts), self._padded_rows)
        return [_slice(output, rows, start, stop) for start, stop in pairwise(accumulate(counts, initial=0))]

    def warm_up(self) -> None:
        assert isinstance(self.signature, TakesTensors)
        if self._example is None:
            return
        row = self._example.astype(self.signature.integer_dtype)[np.newaxis]
        for rows in self._padded_rows or (1, 2):  # Two rows show whether the output has a batch axis.
            self.predict(self.collate([row] * rows))
        self._engine.freeze()

    def _blame_input(self, error: Exception, row_shape: tuple[int, ...]) -> None:
        """A module does not say what it accepts, so a wrong input shows only in how the module fails."""
        if self._example is not None and self._shape_that_works is None:
            return  # This is the warm-up, whose error should be seen as it is.
        if "index out of range in self" in str(error):
            raise bad_input("a value is not a valid index for the model's embedding table") from error
        if row_shape != self._shape_that_works and _ABOUT_SHAPES.search(str(error)):
            known = self._shape_that_works if self._example is None else self._example.shape
            hint = "" if known is None else f"; it takes rows of shape {list(known)}"
            raise bad_input(f"the model cannot take rows of shape {list(row_shape)} ({error}){hint}") from error


def _signature(module: torch.nn.Module, example: NDArray[Any] | None) -> TakesTensors:
    own_dtypes = {parameter.dtype for parameter in module.parameters() if parameter.is_floating_point()}
    float_dtype = "float64" if torch.float64 in own_dtypes else "float32"
    if example is not None:
        if example.dtype.kind not in "biuf":
            raise StartupError(f"`example` has type {example.dtype}; set it to one row of numbers.")
        dtype = float_dtype if example.dtype.kind == "f" else example.dtype.name
        return TakesTensors(dtype, dtype, example.shape)
    if any(isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag) for part in module.modules()):
        return TakesTensors(float_dtype, "int64", None)
    # JSON writers turn 1.0 into 1, so to a module with weights an integer is just another number.
    return TakesTensors(float_dtype, float_dtype if own_dtypes else None, None)


def _slice(output: Any, rows: int, start: int, stop: int) -> Any:
    if isinstance(output, dict):
        return {name: _slice(part, rows, start, stop) for name, part in output.items()}
    if isinstance(output, tuple):
        return tuple(_slice(part, rows, start, stop) for part in output)
    if output.shape[:1] != (rows,):
        raise model_failed(
            f"the model returned shape {list(output.shape)} for {rows} rows; keep the batch as the first axis"
        )
    return output[start:stop]
