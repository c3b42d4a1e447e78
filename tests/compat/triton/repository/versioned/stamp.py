"""Every version's model: it answers with that version, and the sequence that the request is in."""

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args):
        self.version = args["model_version"]

    def execute(self, requests):
        stamps = (np.array([self.version, request.correlation_id()], object) for request in requests)
        return [pb_utils.InferenceResponse([pb_utils.Tensor("STAMP", stamp)]) for stamp in stamps]
