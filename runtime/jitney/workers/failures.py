"""What an exception from a model means, to the caller and to the operator of the server."""

import logging
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import jitney
from jitney.errors import OutOfMemory, ServingError, StartupError, bad_input, model_failed
from jitney.telemetry.redact import without
from jitney.telemetry.throttle import Throttle

log = logging.getLogger(__name__)

_throttle = Throttle(log)

_OWN_CODE = (str(Path(jitney.__file__).parent), "<frozen importlib")
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "Failed to allocate memory")


def for_caller(error: BaseException, *, about_input: bool = False) -> ServingError:
    """`about_input` is for the places where a `ValueError` can only mean one request's own content."""
    if isinstance(error, ServingError):
        return error
    status = getattr(error, "status_code", None)
    if isinstance(status, int) and 400 <= status <= 599:
        return ServingError(status, str(getattr(error, "detail", None) or error))
    if about_input and isinstance(error, ValueError):
        return bad_input(str(error))
    message = f"the model raised {type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in _OUT_OF_MEMORY):
        return OutOfMemory(500, message)
    return model_failed(message)


def logged(error: BaseException, payload: Any, *, about_input: bool = False) -> ServingError:
    """As `for_caller`, and if the fault is the model's, its traceback goes to the log."""
    failure = for_caller(error, about_input=about_input)
    if failure.status >= 500 and _throttle.allows():
        # A format that words the caller's error itself gives the model's own exception as the cause.
        cause = error.__cause__ if error is failure and error.__cause__ else error
        log.error("A request failed: %s", without(payload, explain(cause)))
    return _unchained(failure, error)


def noted(error: BaseException, payloads: list[Any]) -> ServingError:
    """For a batch whose requests will run again. The traceback is logged when one of them fails alone."""
    failure = for_caller(error)
    if _throttle.allows():
        log.warning("A batch of %d requests failed: %s", len(payloads), without(payloads, failure.message))
    return _unchained(failure, error)


def _unchained(failure: ServingError, error: BaseException) -> ServingError:
    """A traceback leads back to the batch that holds the failure, and that cycle would keep the batch's memory."""
    for each in (failure, error):
        each.__traceback__ = each.__cause__ = each.__context__ = None
    return failure


def explain(error: BaseException) -> str:
    """Our own errors speak for themselves. Any other gets its traceback, from where it leaves our code."""
    if isinstance(error, StartupError | ServingError):
        return str(error)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OWN_CODE):
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    if isinstance(error, ModuleNotFoundError):
        return f"{type(error).__name__}: {error}; install it where jitney is installed.\n{trace}"
    return f"{type(error).__name__}: {error}\n{trace}" if frames else trace


def exit_if_cuda_is_broken(error: BaseException) -> None:
    """After some errors, such as a device-side assert, every later CUDA call in the process fails too."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        log.error("CUDA is unusable after %s", explain(error))
        os._exit(1)  # An orderly exit would wait for the other threads, and they for the front.
