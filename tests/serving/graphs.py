"""Small ONNX graphs, from ONNX's own text format."""

import onnx

# Two inputs and two outputs.
PAIR = """(float[N, 3] left, int64[N] right) => (float[N, 3] scaled, float[N] total) <int64[1] one = {1}> {
    factor = Cast <to = 1> (right)
    column = Unsqueeze(factor, one)
    scaled = Mul(left, column)
    total = ReduceSum <keepdims = 0> (scaled, one)
}"""


def write_graph(file, text):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> graph {text}'), file)
    return file
