"""A `torch.nn.Module` or TorchScript, neither of which says what it takes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from jitney.bodies.tensors import by_name
from jitney.errors import StartupError, bad_input
from jitney.formats.engines.buckets import buckets
from jitney.formats.engines.pytorch import TorchEngine
from jitney.formats.interface import Placement
from jitney.formats.signature import TakesTensors, TensorSpec
from jitney.formats.tensors.model import Inputs, TensorModel

_ABOUT_SHAPES = re.compile(r"shape|size|dimension|channels", re.IGNORECASE)


class ModuleModel(TensorModel):
    signature: TakesTensors

    def __init__(self, module: torch.nn.Module, example: Any, placement: Placement) -> None:
        spec = placement.spec
        if spec.runtime.compile and example is None:
            raise StartupError("runtime.compile needs an input to compile for; set `example` to one row in the file.")
        if isinstance(example, torch.Tensor):
            example = example.detach().cpu()
            example = example.float() if example.dtype == torch.bfloat16 else example
        self._example = None if example is None else np.asarray(example)
        self.signature = TakesTensors(platform="torch", inputs=_inputs(module, self._example), declared=False)
        padded_rows = buckets(1, spec.batching.max_batch_size) if spec.runtime.compile else ()
        super().__init__(TorchEngine(module, placement), padded_rows=padded_rows)
        self._shape_that_works: tuple[int, ...] | None = None

    def collate(self, items: list[Inputs]) -> Any:
        return items[0][0].shape[1:], super().collate(items)

    def predict(self, batch: Any) -> Sequence[Any]:
        row_shape, passes = batch
        try:
            results = super().predict(passes)
        except (RuntimeError, ValueError, IndexError) as error:
            self._blame_input(error, row_shape)
            raise
        self._shape_that_works = row_shape
        return results

    def warm_up(self) -> None:
        if self._example is not None:
            output = by_name(self.warm_up_with([self._example.astype(self.signature.inputs[0].dtype)[np.newaxis]]))
            outputs = (TensorSpec(name, array.dtype.name, (-1, *array.shape[1:])) for name, array in output.items())
            self.signature = replace(self.signature, outputs=tuple(outputs))
        super().warm_up()

    def _blame_input(self, error: Exception, row_shape: tuple[int, ...]) -> None:
        """A wrong input shows only in how the module fails."""
        if self._example is not None and self._shape_that_works is None:
            return  # This is the warm-up, whose error should be seen as it is.
        cause = str(error).strip().rpartition("\n")[2]  # TorchScript puts its own traceback first.
        if "index out of range in self" in cause:
            raise bad_input("a value is not a valid index for the model's embedding table") from error
        if row_shape != self._shape_that_works and _ABOUT_SHAPES.search(cause):
            known = self._shape_that_works if self._example is None else self._example.shape
            hint = "" if known is None else f"; it takes rows of shape {list(known)}"
            raise bad_input(f"the model cannot take rows of shape {list(row_shape)} ({cause}){hint}") from error


def _inputs(module: torch.nn.Module, example: NDArray[Any] | None) -> tuple[TensorSpec, ...]:
    own_dtypes = {parameter.dtype for parameter in module.parameters() if parameter.is_floating_point()}
    float_dtype = "float64" if torch.float64 in own_dtypes else "float32"
    if example is not None:
        if example.dtype.kind not in "biuf":
            raise StartupError(f"`example` has type {example.dtype}; set it to one row of numbers.")
        dtype = float_dtype if example.dtype.kind == "f" else example.dtype.name
        return (TensorSpec("input", dtype, (-1, *example.shape)),)

    names = ["input"]
    if isinstance(module, torch.jit.ScriptModule):
        forward: Any = module.forward
        names = [argument.name for argument in forward.schema.arguments[1:] if not argument.has_default_value()]
    # JSON writers turn 1.0 into 1, so to a module with weights and no table to look up, an integer is just a number.
    looks_up = any(
        isinstance(part, torch.nn.Embedding) or "Embedding" in getattr(part, "original_name", type(part).__name__)
        for part in module.modules()
    )
    integer_dtype = "int64" if looks_up or not own_dtypes else float_dtype
    return tuple(TensorSpec(name, float_dtype, None, integer_dtype) for name in names)
