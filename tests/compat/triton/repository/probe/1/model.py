"""Evaluates the expression in CODE, so that a test can look at anything that a model sees.

The answer is the expression's value as JSON, unless that value is a response, or a `Returned`.
"""

import asyncio
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sibling
import triton_python_backend_utils as pb_utils


class Returned(NamedTuple):
    value: Any


def raised(function):
    try:
        function()
    except Exception as error:
        return type(error).__name__
    return None


def call(model, outputs=(), version=-1, options=None, **arrays):
    inputs = [pb_utils.Tensor(name, array) for name, array in arrays.items()]
    return pb_utils.InferenceRequest(
        model_name=model, model_version=version, inputs=inputs, requested_output_names=list(outputs), **(options or {})
    )


def read(response):
    if response.has_error():
        return {"error": response.error().message()}
    return {tensor.name(): tensor.as_numpy().tolist() for tensor in response.output_tensors()}


async def read_all(*calls):
    return [read(response) for response in await asyncio.gather(*calls)]


class TritonPythonModel:
    def initialize(self, args):
        modules = {"np": np, "os": os, "sys": sys, "json": json, "Path": Path, "sibling": sibling}
        self.names = {**globals(), **modules, "args": args, "kept": {}}

    async def execute(self, requests):
        [request] = requests
        code = pb_utils.get_input_tensor_by_name(request, "CODE").as_numpy().item()
        value = eval(code, {**self.names, "request": request})
        if inspect.isawaitable(value):
            value = await value
        if isinstance(value, Returned):
            return value.value
        if isinstance(value, pb_utils.InferenceResponse):
            return [value]
        return [pb_utils.InferenceResponse([pb_utils.Tensor("VALUE", np.array([json.dumps(value)], object))])]
