"""A decoupled model that acts out the words of its SCRIPT. It is asynchronous, so its requests run side by side."""

import asyncio
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def saying(text):
    return pb_utils.InferenceResponse([pb_utils.Tensor("SAID", np.array([text], object))])


def failing(text):
    return pb_utils.InferenceResponse(error=pb_utils.TritonError(text, pb_utils.TritonError.NOT_FOUND))


def flood(sender, name):
    """Up to 1 GiB, in 256 KiB responses. The file's length counts those that have been sent."""
    with Path(name).open("wb", buffering=0) as progress:
        for _ in range(4096):
            if sender.is_cancelled():
                break
            sender.send(saying("x" * 2**18))
            progress.write(b".")


class TritonPythonModel:
    async def execute(self, requests):
        [request] = requests
        sender = request.get_response_sender()
        for word in request.inputs()[0].as_numpy().item().decode().split():
            match word.split(":"):
                case ["say", text]:
                    sender.send(saying(text))
                case ["last", text]:
                    sender.send(saying(text), flags=FINAL)
                case ["error", text]:
                    sender.send(failing(text))
                case ["fatal", text]:
                    sender.send(failing(text), flags=FINAL)
                case ["end"]:
                    sender.send(flags=FINAL)
                case ["raise", text]:
                    raise RuntimeError(text)
                case ["return"]:
                    return [saying("returned")]
                case ["touch", name]:
                    Path(name).touch()
                case ["await", name]:
                    while not (Path(name).exists() or sender.is_cancelled()):
                        await asyncio.sleep(0.005)
                case ["flood", name]:
                    await asyncio.to_thread(flood, sender, name)
                case ["misuse", name]:
                    try:
                        sender.send(saying("too late"))
                    except pb_utils.TritonModelException:
                        Path(name).touch()
        return None
