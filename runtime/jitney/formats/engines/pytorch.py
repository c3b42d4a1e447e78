"""Run a module with torch."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from jitney.errors import StartupError, model_failed
from jitney.formats.engines.transfer import CudaTransfer, Pieces, Transfer
from jitney.formats.interface import Placement

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class TorchEngine:
    def __init__(self, module: torch.nn.Module, placement: Placement) -> None:
        device = torch.device(placement.device)
        module = _at_precision(module.eval(), placement.spec.runtime.precision, device).to(device)
        self._float_dtype = next((weight.dtype for weight in module.parameters() if weight.is_floating_point()), None)
        self._compiled = placement.spec.runtime.compile
        self._forward: Callable[..., Any] = torch.compile(module) if self._compiled else module
        self._transfer = CudaTransfer(device) if device.type == "cuda" else Transfer(device)

    def stage(self, inputs: Sequence[Pieces]) -> Any:
        return self._transfer.send(inputs)

    @torch.inference_mode()
    def run(self, staged: Any) -> Any:
        inputs = self._transfer.claim(staged)
        output = self._forward(*(x.to(self._float_dtype or x.dtype) if x.is_floating_point() else x for x in inputs))
        # NumPy has no bfloat16, and a reply's type should not depend on runtime.precision.
        tensors = [x.float() if x.dtype in (torch.bfloat16, torch.float16) else x for x in _tensors_in(output)]
        # A module may return its own buffer, and write to it again while this reply is still being sent.
        arrays = self._transfer.fetch([x.clone() if x.device.type == "cpu" else x for x in tensors])
        return _with_arrays(output, iter(arrays))

    def freeze(self) -> None:
        if self._compiled:
            torch.compiler.set_stance("eager_on_recompile")


def _at_precision(module: torch.nn.Module, precision: str, device: torch.device) -> torch.nn.Module:
    if precision != "int8":
        return module if precision == "auto" else module.to(_DTYPES[precision])
    if device.type != "cpu":
        raise StartupError("runtime.precision: int8 runs only on a CPU; on a GPU use bf16 or fp16.")
    if not any(isinstance(part, torch.nn.Linear) for part in module.modules()):
        raise StartupError("runtime.precision: int8 replaces torch.nn.Linear layers, and finds none; remove it.")
    with warnings.catch_warnings(action="ignore"):  # torch advises a move to torchao, which the user cannot act on.
        # Only a module's children are replaced, and the model may itself be the one Linear layer.
        parent = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(module.float()), {torch.nn.Linear})
    quantized: torch.nn.Module = parent[0]
    return quantized


def _tensors_in(output: Any) -> Iterator[torch.Tensor]:
    if isinstance(output, torch.Tensor):
        yield output
    elif isinstance(output, Mapping | tuple | list):
        for part in output.values() if isinstance(output, Mapping) else output:
            yield from _tensors_in(part)
    else:
        raise model_failed(f"the model returned {type(output).__name__}; return a tensor, or a tuple or dict of them")


def _with_arrays(output: Any, arrays: Iterator[Any]) -> Any:
    if isinstance(output, Mapping):
        return {str(name): _with_arrays(part, arrays) for name, part in output.items()}
    if isinstance(output, tuple | list):
        return tuple(_with_arrays(part, arrays) for part in output)
    return next(arrays)
