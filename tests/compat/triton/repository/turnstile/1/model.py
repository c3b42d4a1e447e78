"""Numbers its requests in the order that it gets them. One with HOLD waits while a file of that name exists."""

import itertools
import time
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    turns = itertools.count()

    def execute(self, requests):
        [request] = requests
        if name := request.inputs()[0].as_numpy().item().decode():
            Path(f"{name}.reached").touch()
            while Path(name).exists() and not request.is_cancelled():
                time.sleep(0.005)
            Path(f"{name}.cancelled" if request.is_cancelled() else f"{name}.passed").touch()
        return [pb_utils.InferenceResponse([pb_utils.Tensor("TURN", np.int32([[next(self.turns)]]))])]
