"""A text model, as a `Predictor`."""

import math
from collections.abc import Sequence
from itertools import cycle, islice
from time import perf_counter
from typing import Any

from numpy.typing import NDArray

from jitney.formats.engines.buckets import bucket, buckets
from jitney.formats.huggingface.folder import Folder
from jitney.formats.huggingface.network import engine_for
from jitney.formats.huggingface.passes import plan_passes
from jitney.formats.huggingface.tasks import TextTask, Values
from jitney.formats.huggingface.tokens import Encoding
from jitney.formats.interface import Example, Placement, Predictor
from jitney.formats.parameters import resolve
from jitney.formats.signature import Record, TakesRecords

Payload = tuple[Sequence[Record], Values]
Item = list[Sequence[Encoding]]
"""The encodings of each of a request's records."""
Batch = tuple[list[Item], list[tuple[list[int], Any]]]
"""The items; and for each pass, which of all their encodings it holds, and its staged inputs."""
Result = tuple[Item, list[list[NDArray[Any]]]]
"""An item, and the network's output for each of its encodings."""

# The most padded tokens in one pass. It bounds memory, and neither kind of device gains from more.
_CPU_TOKEN_BUDGET = 2048
_GPU_TOKEN_BUDGET = 32_768
# On a CPU a pass costs about as much as reading the weights. A timing far above that only shows a busy machine.
_CPU_PASS_COST_TOKENS_PER_THREAD = 16
_EXAMPLE_WORDS = ("the", "taxi", "leaves", "with", "whoever", "is", "waiting", "there")
_EXAMPLE_LENGTHS = (16, 96)


class TextModel(Predictor):
    signature: TakesRecords

    def __init__(self, task: TextTask, folder: Folder, placement: Placement) -> None:
        spec, tokens = placement.spec, task.tokens
        self.signature = task.signature(spec.model.parameters)
        self._task, self._tokens = task, tokens
        samples = [tokens.sample(2, 12), tokens.sample(3, 7), tokens.sample(1, 20)]
        self._engine = engine_for(task, tokens.input_names, samples, folder, placement)
        on_cpu = placement.device == "cpu"
        budget = _CPU_TOKEN_BUDGET if on_cpu else _GPU_TOKEN_BUDGET
        self._token_budget = budget if tokens.can_pad else 1
        self._most_rows = spec.batching.max_batch_size
        self._pass_cost_tokens: float = _CPU_PASS_COST_TOKENS_PER_THREAD * placement.threads if on_cpu else budget
        fixed_shapes = spec.runtime.compile and tokens.can_pad
        self._padded_rows = buckets(1, spec.batching.max_batch_size) if fixed_shapes else ()
        self._padded_lengths = buckets(16, tokens.limit) if fixed_shapes else ()

    def prepare(self, payload: Payload) -> Item:
        records, values = payload
        return [self._task.encode(record, values) for record in records]

    def collate(self, items: list[Item]) -> Batch:
        encodings = [encoding for item in items for windows in item for encoding in windows]
        lengths = [bucket(encoding.length, self._padded_lengths) for encoding in encodings]
        passes = []
        for rows in plan_passes(lengths, self._pass_cost_tokens, self._token_budget, self._most_rows):
            filled = rows + rows[-1:] * (bucket(len(rows), self._padded_rows) - len(rows))
            passes.append((rows, self._stage(self._tokens.pad([encodings[row] for row in filled], lengths[rows[-1]]))))
        return items, passes

    def predict(self, batch: Batch) -> Sequence[Result]:
        items, passes = batch
        by_row = {row: out for rows, staged in passes for row, out in zip(rows, self._engine.run(staged), strict=False)}
        outputs = (by_row[row] for row in range(len(by_row)))
        return [(item, [[self._unpadded(next(outputs), one) for one in windows] for windows in item]) for item in items]

    def finish(self, result: Result, payload: Payload) -> list[Record]:
        records, values = payload
        return [self._task.result(*parts, values) for parts in zip(records, *result, strict=True)]

    def warm_up(self) -> None:
        for length in self._padded_lengths:
            most_rows = bucket(max(1, self._token_budget // length), self._padded_rows)
            for rows in (rows for rows in self._padded_rows if rows <= most_rows):
                self._engine.run(self._stage(self._tokens.sample(rows, length)))
        self._pass_cost_tokens = min(self._pass_cost_tokens, self._measure_pass_cost())
        self._engine.freeze()

    def examples(self) -> Sequence[Example]:
        """A sentence and a paragraph, as far as the model's limit is likely to allow."""
        *questions, last = self._task.inputs
        values, examples = resolve(self.signature.parameters, {}), []
        for words in sorted({min(length, self._tokens.limit // 4) or 1 for length in _EXAMPLE_LENGTHS}):
            record = dict.fromkeys(questions, "who") | {last: " ".join(islice(cycle(_EXAMPLE_WORDS), words))}
            examples.append(Example(([record], values), sum(map(len, record.values()))))
        return examples

    def _measure_pass_cost(self) -> float:
        """What one more pass costs, in tokens: a few dozen on a CPU, and thousands on a GPU."""
        rows, length = (8 if self._tokens.can_pad else 1), 32
        small_s, large_s = self._seconds(1, 16), self._seconds(rows, length)
        token_s = (large_s - small_s) / (rows * length - 16)
        return max(small_s / token_s - 16, 8) if token_s > 0 else math.inf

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

    def _unpadded(self, output: NDArray[Any], encoding: Encoding) -> NDArray[Any]:
        return output[self._tokens.place(encoding)] if self._task.reads_offsets else output
