"""Run an ONNX graph with ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from jitney.errors import StartupError
from jitney.formats.interface import Placement

_CUDA = "CUDAExecutionProvider"


class OnnxEngine:
    def __init__(self, graph: Path, placement: Placement) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = placement.threads
        options.log_severity_level = 3
        # Between calls, spinning threads would take the cores that the front needs to form the next batch.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        kind, _, index = placement.device.partition(":")
        on_gpu = kind != "cpu" and _CUDA in onnxruntime.get_available_providers()
        providers = [(_CUDA, {"device_id": int(index)})] if on_gpu else ["CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(graph, options, providers)
        # When its provider fails to start, ONNX Runtime falls back to the CPU with no more than a warning.
        if kind != "cpu" and _CUDA not in self._session.get_providers():
            raise StartupError(
                f"ONNX Runtime cannot use {placement.device}; install onnxruntime-gpu in place of onnxruntime, "
                "or use engine: torch."
            )
        self._input_names = [argument.name for argument in self._session.get_inputs()]

    def stage(self, inputs: Sequence[Sequence[NDArray[Any]]]) -> Any:
        return {name: np.concatenate(pieces) for name, pieces in zip(self._input_names, inputs, strict=True)}

    def run(self, staged: Any) -> Any:
        outputs = self._session.run(None, staged)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def freeze(self) -> None:
        """Nothing is compiled after the session is made."""
