"""Tells each request the rows of every request in its call. A negative value is refused."""

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        arrays = [request.inputs()[0].as_numpy() for request in requests]
        if any((array == 13).any() for array in arrays):
            raise RuntimeError("thirteen")
        return [self.answer(array, sorted(map(len, arrays))) for array in arrays]

    def answer(self, array, rows):
        if (array < 0).any():
            return pb_utils.InferenceResponse(error=pb_utils.TritonError("negative", pb_utils.TritonError.INVALID_ARG))
        return pb_utils.InferenceResponse([pb_utils.Tensor("CALL", np.int32([rows] * len(array)))])
