"""A TorchServe archive and a Triton model that each take two numbers, and get a batch of them wrong."""

import json
from textwrap import dedent
from zipfile import ZipFile

from tests.serving.server import write_resource


def archive(folder):
    handler = "def handle(data, context):\n    return data and [sum(data[0]['body']) for _ in data]\n"
    manifest = {"runtime": "python", "model": {"modelName": "m", "modelVersion": "1.0", "handler": "handler.py"}}
    with ZipFile(folder / "m.mar", "w") as mar:
        mar.writestr("handler.py", handler)
        mar.writestr("MAR-INF/MANIFEST.json", json.dumps(manifest))
    return "m.mar"


def triton_model(folder, batcher):
    (folder / "net/1").mkdir(parents=True)
    (folder / "net/config.pbtxt").write_text(f"""
        backend: "python"  max_batch_size: 8  {batcher}
        input [{{ name: "x" data_type: TYPE_FP32 dims: [2] }}]
        output [{{ name: "y" data_type: TYPE_FP32 dims: [1] }}]""")
    code = """
        import triton_python_backend_utils as pb

        class TritonPythonModel:
            def execute(self, requests):
                xs = [pb.get_input_tensor_by_name(request, "x").as_numpy() for request in requests]
                most = max(x.max() for x in xs)
                return [pb.InferenceResponse([pb.Tensor("y", x[:, :1] / most)]) for x in xs]"""
    (folder / "net/1/model.py").write_text(dedent(code))
    return write_resource(folder, "net")
