"""Call the model `pair` with KServe's clients, and print what they got."""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig


def request(binary):
    left, right = InferInput("left", [2, 3], "FP32"), InferInput("right", [2], "INT64")
    left.set_data_from_numpy(np.float32([[1, 2, 3], [0, 0, 1]]), binary_data=binary)
    right.set_data_from_numpy(np.int64([2, 3]), binary_data=binary)
    return InferRequest("pair", [left, right], parameters={"binary_data_output": binary})


def summary(well, response):
    return {"well": well, "outputs": {output.name: output.as_numpy().tolist() for output in response.outputs}}


async def main(url, grpc_address):
    answers = {}
    async with InferenceGRPCClient(grpc_address) as grpc:
        well = [await grpc.is_server_live(), await grpc.is_server_ready(), await grpc.is_model_ready("pair")]
        answers["grpc"] = summary(well, await grpc.infer(request(binary=False)))
    rest = InferenceRESTClient(RESTConfig(protocol="v2"))
    well = [await rest.is_server_live(url), await rest.is_server_ready(url), await rest.is_model_ready(url, "pair")]
    for name in ("json", "binary"):
        answers[name] = summary(well, await rest.infer(url, request(name == "binary"), "pair"))
    print(json.dumps(answers))


asyncio.run(main(*sys.argv[1:]))
