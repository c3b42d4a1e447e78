"""Run an ONNX graph with ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from jitney.errors import StartupError, bad_input
from jitney.formats.engines import joined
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
        # On a CPU this fused kernel is slower than the two that it replaces.
        unfused = set() if on_gpu else {"SkipLayerNormFusion"}
        self._session = onnxruntime.InferenceSession(graph, options, providers, disabled_optimizers=unfused)
        # When its provider fails to start, ONNX Runtime falls back to the CPU with no more than a warning.
        if kind != "cpu" and _CUDA not in self._session.get_providers():
            raise StartupError(
                f"ONNX Runtime cannot use {placement.device}; install onnxruntime-gpu in place of onnxruntime, "
                "or use engine: torch."
            )
        self.inputs, self.outputs = self._session.get_inputs(), self._session.get_outputs()
        self._input_names = [argument.name for argument in self.inputs]

    def stage(self, inputs: Sequence[Sequence[NDArray[Any]]]) -> Any:
        return dict(zip(self._input_names, map(joined, inputs), strict=True))

    def run(self, staged: Any) -> Any:
        try:
            outputs = self._session.run(None, staged)
        except InvalidArgument as error:
            raise bad_input(f"the model cannot take these values ({error})") from None
        # A classifier from scikit-learn gives a list, with a dict of scores for each row.
        arrays = [np.fromiter(output, object) if isinstance(output, list) else output for output in outputs]
        return arrays[0] if len(arrays) == 1 else {spec.name: a for spec, a in zip(self.outputs, arrays, strict=True)}

    def freeze(self) -> None:
        """Nothing is compiled after the session is made."""
