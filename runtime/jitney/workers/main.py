"""A worker process, started by the front with the number of its socket."""

import ctypes
import gc
import logging
import os
import signal
import socket
import sys
from functools import partial

from jitney.formats import detect
from jitney.formats.interface import Placement
from jitney.telemetry import logs
from jitney.workers import failures
from jitney.workers.channel import Channel
from jitney.workers.messages import CannotLoad, Loaded
from jitney.workers.pipeline import BrokenDevice, Pipeline

log = logging.getLogger("jitney.workers")

_PR_SET_PDEATHSIG = 1


def main(descriptor: int) -> None:
    logs.configure()
    _live_as_long_as_the_front()
    os.set_inheritable(descriptor, False)
    channel = Channel(socket.socket(fileno=descriptor))
    try:
        _serve(channel, channel.receive())
    except (EOFError, ConnectionError):
        pass
    except BrokenDevice as error:
        log.error("CUDA is unusable after %s", error)
        os._exit(1)  # An orderly exit would wait for the helper threads, and they for the front.


def _serve(channel: Channel, placement: Placement) -> None:
    select_device = partial(_select_device, placement.device)
    try:
        select_device()
        predictor = detect.load(placement)
    except BaseException as error:
        channel.send(CannotLoad(f"the model failed to load: {failures.explain(error)}"))
        return
    try:
        predictor.warm_up()
    except BaseException as error:
        channel.send(CannotLoad(f"the model failed to warm up: {failures.explain(error)}"))
        return
    # A full collection would walk every object that torch and transformers made, with requests waiting.
    gc.freeze()
    channel.send(Loaded(predictor.signature))
    Pipeline(channel, predictor, select_device).run()


def _select_device(device: str) -> None:
    """Make a bare `.cuda()` mean this worker's GPU. The choice holds for one thread."""
    if device.startswith("cuda"):
        import torch

        torch.cuda.set_device(device)


def _live_as_long_as_the_front() -> None:
    # A service manager signals every process at once, and the front needs its workers to drain.
    signal.signal(signal.SIGTERM, lambda *_: None)
    if sys.platform == "linux":  # Elsewhere, the worker ends when it next finds its socket closed.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]))
