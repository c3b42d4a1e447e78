"""A text model, as a `Predictor`."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitney.errors import StartupError
from jitney.formats.engines import Engine
from jitney.formats.engines.buckets import bucket, buckets
from jitney.formats.huggingface.passes import plan_passes
from jitney.formats.huggingface.task import Task
from jitney.formats.huggingface.tokens import Encoding, Tokens
from jitney.formats.interface import Placement, Predictor, Text

Payload = tuple[Sequence[Text], Mapping[str, Any]]
Batch = tuple[list[int], list[tuple[list[int], Any]]]
"""The rows of each request; and for each pass, which rows it holds and its staged inputs."""

# The most padded tokens in one pass. It bounds memory, and neither kind of device gains from more.
_CPU_TOKEN_BUDGET = 2048
_GPU_TOKEN_BUDGET = 32_768


class TextModel(Predictor):
    def __init__(self, task: Task, tokens: Tokens, engine: Engine, placement: Placement) -> None:
        spec = placement.spec
        try:
            self.signature = task.signature.with_parameters(spec.model.parameters)
        except ValueError as error:
            raise StartupError(f"model.parameters: {error}.") from None
        self._task, self._tokens, self._engine = task, tokens, engine
        budget = _CPU_TOKEN_BUDGET if placement.device == "cpu" else _GPU_TOKEN_BUDGET
        self._token_budget = budget if tokens.can_pad else 1
        self._pass_cost_tokens = 0.0
        fixed_shapes = spec.runtime.compile and tokens.can_pad
        self._padded_rows = buckets(1, spec.batching.max_batch_size) if fixed_shapes else ()
        self._padded_lengths = buckets(16, tokens.limit) if fixed_shapes else ()

    def prepare(self, payload: Payload) -> list[Encoding]:
        texts, parameters = payload
        parts = ([text] if isinstance(text, str) else text for text in texts)
        truncate = parameters["truncate"]
        return [self._tokens.encode([self._task.rewrite(text) for text in pair], truncate=truncate) for pair in parts]

    def collate(self, items: list[list[Encoding]]) -> Batch:
        encodings = [encoding for item in items for encoding in item]
        lengths = [bucket(len(encoding[0]), self._padded_lengths) for encoding in encodings]
        passes = []
        for rows in plan_passes(lengths, self._pass_cost_tokens, self._token_budget):
            filled = rows + rows[-1:] * (bucket(len(rows), self._padded_rows) - len(rows))
            passes.append((rows, self._stage(self._tokens.pad([encodings[row] for row in filled], lengths[rows[-1]]))))
        return [len(item) for item in items], passes

    def predict(self, batch: Batch) -> Sequence[NDArray[Any]]:
        counts, passes = batch
        outputs = np.concatenate([self._engine.run(staged)[: len(rows)] for rows, staged in passes])
        outputs = outputs[np.argsort([row for rows, _ in passes for row in rows])]
        return [outputs[start:stop] for start, stop in pairwise(accumulate(counts, initial=0))]

    def finish(self, result: NDArray[Any], payload: Payload) -> Any:
        return self._task.results(result, payload[1])

    def warm_up(self) -> None:
        for length in self._padded_lengths:
            most_rows = bucket(max(1, self._token_budget // length), self._padded_rows)
            for rows in (rows for rows in self._padded_rows if rows <= most_rows):
                self._engine.run(self._stage(self._tokens.sample(rows, length)))
        self._pass_cost_tokens = self._measure_pass_cost()
        self._engine.freeze()

    def _measure_pass_cost(self) -> float:
        """What one more pass costs, in tokens: a few dozen on a CPU, and thousands on a GPU."""
        rows, length = (8 if self._tokens.can_pad else 1), 32
        small_s, large_s = self._seconds(1, 16), self._seconds(rows, length)
        token_s = (large_s - small_s) / (rows * length - 16)
        return min(max(small_s / token_s - 16, 8), self._token_budget) if token_s > 0 else self._token_budget

    def _seconds(self, rows: int, length: int) -> float:
        times = []
        for _ in range(3):
            staged = self._stage(self._tokens.sample(rows, length))
            started = perf_counter()
            self._engine.run(staged)
            times.append(perf_counter() - started)
        return min(times)

    def _stage(self, arrays: Sequence[NDArray[Any]]) -> Any:
        return self._engine.stage([[array] for array in arrays])
