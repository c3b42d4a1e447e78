"""tritonclient, with less to write for each call."""

import json
from typing import NamedTuple

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.serving.clients import Triton, arrays_of

PATIENCE_S = 120


class Message(NamedTuple):
    id: str
    outputs: dict
    final: bool


def text(*values):
    return np.array([value.encode() for value in values], object)


def nv_inference(server, name, model):
    """Read as text, since Prometheus's Python parser renames a counter whose name does not end in _total."""
    line = f'nv_inference_{name}{{model="{model}",version="1"}} '
    return float(server.get("/metrics").text.partition(line)[2].partition("\n")[0])


def as_lists(arrays):
    return {name: array.tolist() for name, array in arrays.items()}


class Client(Triton):
    def __init__(self, server, transport):
        super().__init__(server, transport, "any")
        self.is_grpc = transport == "grpc"

    def run(self, model, arrays, outputs=(), **options):
        self.model = model
        return as_lists(self.infer(arrays, outputs, **options))

    def refusal(self, model, arrays, **options):
        """The status, as HTTP's number or gRPC's name, and the message."""
        with pytest.raises(InferenceServerException) as caught:
            self.run(model, arrays, **options)
        return caught.value.status().removeprefix("StatusCode."), caught.value.message()

    def evaluate(self, code, arrays=None, **options):
        """The value of an expression inside the probe model."""
        return json.loads(self.run("probe", {"CODE": text(code), **(arrays or {})}, **options)["VALUE"][0])

    def document(self, method, *arguments):
        return getattr(self.client, method)(*arguments, **({"as_json": True} if self.is_grpc else {}))

    def stream(self, model, arrays, **options):
        """Send on this client's one stream."""
        if not hasattr(self, "messages"):
            self.messages = self.open_stream()
        self.model = model
        self.send(arrays, **options)

    def read(self, count=1):
        """The stream's next messages. An error is its exception."""
        return [_message(*self.messages.get(timeout=PATIENCE_S)) for _ in range(count)]


def _message(result, error):
    if error:
        return error
    response = result.get_response()
    return Message(response.id, as_lists(arrays_of(result)), response.parameters["triton_final_response"].bool_param)
