"""Keeps a running total for each sequence, and tells what it saw."""

import json

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args):
        self.instance = args["model_instance_name"]
        self.totals = {}

    def execute(self, requests):
        return [self.step(request) for request in requests]

    def step(self, request):
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        if not inputs["READY"].item():  # Triton fills idle slots with these.
            return pb_utils.InferenceResponse([])
        sequence = request.correlation_id()
        before = 0 if inputs["START"].item() else self.totals[sequence]
        self.totals[sequence] = before + inputs.pop("X").item()
        seen = {
            "total": self.totals[sequence],
            "instance": self.instance,
            "flags": request.flags(),
            "controls": {name: [array.dtype.name, array.tolist()] for name, array in inputs.items()},
        }
        return pb_utils.InferenceResponse([pb_utils.Tensor("SEEN", np.array([[json.dumps(seen)]], object))])
