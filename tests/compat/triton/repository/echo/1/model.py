"""It has no config.pbtxt, and gives back any of its inputs, of which there is one for each type."""

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config):
        for name in pb_utils.TRITON_STRING_TO_NUMPY:
            config.add_input({"name": name, "data_type": name, "dims": [-1], "optional": True})
            config.add_output({"name": name, "data_type": name, "dims": [-1]})
        config.set_max_batch_size(4)
        config.set_dynamic_batching()
        return config

    def execute(self, requests):
        return [pb_utils.InferenceResponse(request.inputs()) for request in requests]
