"""A `torch.export` program, whose shapes are fixed unless it was exported otherwise."""

from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.export.passes import move_to_device_pass
from torch.utils._pytree import tree_unflatten

from jitney.bodies.tensors import by_name
from jitney.formats.engines.buckets import buckets
from jitney.formats.engines.pytorch import TorchEngine
from jitney.formats.interface import Placement, Predictor
from jitney.formats.signature import TakesTensors, TensorSpec
from jitney.formats.tensors.declared import declared_model


class _Flat(torch.nn.Module):
    """Takes the program's tensors in order, however its arguments were nested, and fills in its constants."""

    def __init__(self, program: torch.export.ExportedProgram, arguments: list[Any]) -> None:
        super().__init__()
        self.inner = program.module()
        self._layout = program.call_spec.in_spec
        self._slots = [value.dtype if isinstance(value, torch.Tensor) else value for value in arguments]

    def train(self, mode: bool = True) -> "_Flat":
        """An export keeps the mode that it was made in, and refuses any other."""
        return self

    def forward(self, *tensors: torch.Tensor) -> Any:
        given = iter(tensors)
        flat = [next(given).to(slot) if isinstance(slot, torch.dtype) else slot for slot in self._slots]
        positional, named = tree_unflatten(flat, self._layout)
        return self.inner(*positional, **named)


def exported_model(program: torch.export.ExportedProgram, placement: Placement) -> Predictor:
    program = move_to_device_pass(program, placement.device)
    graph = program.graph_signature
    traced = {node.name: node.meta.get("val") for node in program.graph.nodes}
    arguments = {spec.arg.name: spec.arg for spec in graph.input_specs if spec.kind == InputKind.USER_INPUT}
    values = {name: getattr(argument, "value", traced[name]) for name, argument in arguments.items()}
    tensors = {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}
    results = [traced.get(spec.arg.name) for spec in graph.output_specs if spec.kind == OutputKind.USER_OUTPUT]
    outputs = by_name(tree_unflatten(results, program.call_spec.out_spec))

    signature = TakesTensors(
        platform="torch",
        inputs=tuple(_spec(name, tensor) for name, tensor in tensors.items()),
        outputs=tuple(_spec(name, tensor) for name, tensor in outputs.items() if tensor is not None),
        declared=True,
    )
    spec = placement.spec
    least_rows, most_rows = _rows_allowed(program, next(iter(tensors.values())), spec.batching.max_batch_size)
    padded_rows = buckets(least_rows, most_rows) if spec.runtime.compile else (least_rows,)
    engine = TorchEngine(_Flat(program, list(values.values())), placement)
    return declared_model(engine, signature, most_rows=most_rows, padded_rows=padded_rows)


def _spec(name: str, tensor: Any) -> TensorSpec:
    dtype = "float32" if tensor.dtype in (torch.bfloat16, torch.float16) else str(tensor.dtype).removeprefix("torch.")
    return TensorSpec(name, dtype, tuple(axis if isinstance(axis, int) else -1 for axis in tensor.shape))


def _rows_allowed(program: torch.export.ExportedProgram, tensor: Any, max_batch_size: int) -> tuple[int, int]:
    rows = tensor.shape[0] if tensor.dim() else 1
    bounds = program.range_constraints.get(rows.node.expr) if isinstance(rows, torch.SymInt) else None
    if bounds is None:
        return 1, max_batch_size
    # torch records a least length of 2 for any free axis, and does not hold a caller to it.
    least = int(bounds.lower) if bounds.lower > 2 else 1
    return least, max(least, int(min(bounds.upper, max_batch_size)))
