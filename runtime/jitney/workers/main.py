"""A worker process, started by the front with the numbers of its sockets."""

import ctypes
import gc
import os
import signal
import socket
import sys
from contextlib import suppress
from functools import partial

from jitney.formats import detect
from jitney.formats.interface import Placement
from jitney.telemetry import logs
from jitney.workers import failures
from jitney.workers.channel import Channel
from jitney.workers.messages import CannotLoad, Loaded
from jitney.workers.pipeline import Pipeline

_PR_SET_PDEATHSIG = 1


def main(descriptors: list[int]) -> None:
    logs.configure()
    _live_as_long_as_the_front()
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    orders, reports = (Channel(socket.socket(fileno=descriptor)) for descriptor in descriptors)
    with suppress(EOFError, ConnectionError):
        _serve(orders, reports, orders.receive())


def _serve(orders: Channel, reports: Channel, placement: Placement) -> None:
    select_device = partial(_select_device, placement.device)
    try:
        select_device()
        predictor = detect.load(placement)
    except BaseException as error:
        reports.send(CannotLoad(f"the model failed to load: {failures.explain(error)}"))
        return
    try:
        predictor.warm_up()
    except BaseException as error:
        reports.send(CannotLoad(f"the model failed to warm up: {failures.explain(error)}"))
        return
    # A full collection would walk every object that torch and transformers made, with requests waiting.
    gc.freeze()
    reports.send(Loaded(predictor.signature))
    Pipeline(orders, reports, predictor, select_device).run()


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
    main([int(argument) for argument in sys.argv[1:]])
