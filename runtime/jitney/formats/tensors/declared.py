"""A graph that states its inputs and outputs, but not whether its first axis is a batch. That is found by trial."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitney.bodies.tensors import by_name
from jitney.formats.engines import Engine
from jitney.formats.interface import Predictor
from jitney.formats.signature import TakesTensors, TensorSpec
from jitney.formats.tensors.model import Inputs, TensorModel

log = logging.getLogger(__name__)

_TRIAL_LENGTHS = (8, 64, 224)
# Loose, since a model that is quantised as it runs picks its scale from the whole batch.
_TOLERANCE = 0.1


class Unbatched(Predictor):
    """Each request runs by itself, as it came."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def prepare(self, payload: Inputs) -> Any:
        return self._engine.stage([[array] for array in payload])

    def predict(self, batch: list[Any]) -> Sequence[Any]:
        return [self._engine.run(staged) for staged in batch]

    def warm_up(self) -> None:
        self._engine.freeze()


def declared_model(
    engine: Engine, signature: TakesTensors, *, most_rows: int | None = None, padded_rows: Sequence[int] = ()
) -> Predictor:
    """A fixed first axis overrides `most_rows` and `padded_rows`. The trial is the model's warm-up too."""
    first_axes = {spec.shape[0] if spec.shape else None for spec in signature.inputs}
    if fixed := [axis for axis in first_axes if axis is not None and axis > 0]:
        most_rows, padded_rows = fixed[0], fixed[:1]
    model: Predictor
    model = batched = TensorModel(engine, most_rows=most_rows, padded_rows=padded_rows)

    if len(first_axes) == 1 and None not in first_axes and _rows_are_independent(batched, signature):
        model.signature = replace(signature, inputs=_free(signature.inputs), outputs=_free(signature.outputs))
    else:
        log.warning("The model's first axis is not a batch of independent rows, so its requests run one at a time.")
        model = Unbatched(engine)
        model.signature = replace(signature, has_rows=False)
    return model


def _rows_are_independent(model: TensorModel, signature: TakesTensors) -> bool:
    for length in _TRIAL_LENGTHS:
        rows: list[Inputs] = [[_random_row(spec, length, seed) for spec in signature.inputs] for seed in range(3)]
        try:
            alone = [model.predict(model.collate([row]))[0] for row in rows]
            together = model.predict(model.collate(rows))
            model.warm_up_with(rows[0])
        except Exception as error:  # Perhaps a free axis cannot have this length.
            log.debug("A trial with axes of length %d failed: %s", length, error)
            continue
        pairs = zip(map(by_name, alone), map(by_name, together), strict=True)
        return all(_alike(first[name], second[name]) for first, second in pairs for name in first)
    return False


def _random_row(spec: TensorSpec, length: int, seed: int) -> NDArray[Any]:
    assert spec.shape is not None
    values = np.random.default_rng(seed).random([1, *(length if axis < 0 else axis for axis in spec.shape[1:])])
    if spec.dtype == "object":
        return values.astype(str).astype(object)
    if np.dtype(spec.dtype).kind == "f":
        return (values + seed).astype(spec.dtype)
    # Zeros and ones suit ids, types and masks alike, so long as no mask is empty.
    values.flat[0] = 1 if values.size > 1 else seed % 2
    return values.round().astype(spec.dtype)


def _alike(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.shape != second.shape or first.dtype.kind == "O":
        return first.shape == second.shape
    first, second = np.nan_to_num(first.astype(float)), np.nan_to_num(second.astype(float))
    return bool(np.linalg.norm(first - second) <= _TOLERANCE * np.linalg.norm(first) + 1e-6)


def _free(specs: Sequence[TensorSpec]) -> tuple[TensorSpec, ...]:
    """A caller may send any number of rows, whatever one pass takes."""
    return tuple(spec._replace(shape=spec.shape and (-1, *spec.shape[1:])) for spec in specs)
