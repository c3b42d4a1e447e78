"""The one model that this process runs, and its way to the rest of the server."""

from typing import Any, NoReturn

from jitney.formats.interface import Placement
from jitney.formats.triton.backend_utils.errors import TritonModelException
from jitney.formats.triton.signature import IsReady
from jitney.formats.triton.strings import as_str

placement: Placement


def enter(chosen: Placement) -> None:
    """Triton's interface is made of free functions, so they can only find their model here."""
    global placement
    placement = chosen


def get_model_dir() -> str:
    return str(placement.options.file.parent)


def is_model_ready(model_name: str, model_version: str = "") -> bool:
    return all(list(placement.host.ask(IsReady(as_str(model_name), as_str(model_version)))))


def load_model(model_name: str, *_: Any, **__: Any) -> NoReturn:
    raise TritonModelException(f"{model_name} cannot be loaded or unloaded by a model; serve it from the start")


unload_model = load_model
