"""Sends each of VALUES back by itself, after the matching one of DELAYS_MS."""

import threading
import time

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


class TritonPythonModel:
    def initialize(self, args):
        self.threads = []

    def execute(self, requests):
        [request] = requests
        values, delays_ms = (pb_utils.get_input_tensor_by_name(request, n).as_numpy() for n in ("VALUES", "DELAYS_MS"))
        sender = request.get_response_sender()
        if values.shape != delays_ms.shape:
            error = pb_utils.TritonError("give one delay for each value", pb_utils.TritonError.INVALID_ARG)
            sender.send(pb_utils.InferenceResponse(error=error), flags=FINAL)
            return
        thread = threading.Thread(target=self.repeat, args=(sender, values, delays_ms))
        self.threads = [*filter(threading.Thread.is_alive, self.threads), thread]
        thread.start()

    def repeat(self, sender, values, delays_ms):
        for index, (value, delay_ms) in enumerate(zip(values, delays_ms, strict=True)):
            time.sleep(delay_ms / 1000)
            if sender.is_cancelled():
                break
            tensors = [pb_utils.Tensor("VALUE", np.int32([value])), pb_utils.Tensor("INDEX", np.uint32([index]))]
            sender.send(pb_utils.InferenceResponse(tensors))
        sender.send(flags=FINAL)

    def finalize(self):
        for thread in self.threads:
            thread.join()
        print("repeat has finalized", flush=True)
