import json

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args):
        described = pb_utils.get_output_config_by_name(json.loads(args["model_config"]), "SUM")
        self.dtype = pb_utils.triton_string_to_numpy(described["data_type"])

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        left, right = (pb_utils.get_input_tensor_by_name(request, name).as_numpy() for name in ("LEFT", "RIGHT"))
        outputs = {"SUM": left + right, "DIFFERENCE": left - right, "UNDECLARED": left}
        return pb_utils.InferenceResponse([pb_utils.Tensor(name, a.astype(self.dtype)) for name, a in outputs.items()])
