"""Tell a model's format from its files, and load it."""

from pathlib import Path

from jitney.errors import StartupError
from jitney.formats import python
from jitney.formats.interface import Placement, Predictor
from jitney_spec.resource import Model


def load(placement: Placement) -> Predictor:
    if detect(placement.spec.model, placement.path) == "python":
        return python.load(placement)
    # Importing transformers takes seconds, which other formats should not pay.
    from jitney.formats.huggingface import loading

    return loading.load(placement)


def detect(model: Model, path: Path) -> str:
    if model.format != "auto":
        return model.format
    # Code from a hub runs only when the spec asks for it, by its format or an entrypoint.
    has_own_code = (path / python.DEFAULT_FILE).is_file() and not model.uri.startswith("hf://")
    if model.entrypoint or has_own_code or (path.suffix == ".py" and path.is_file()):
        return "python"
    if (path / "config.json").is_file():
        return "huggingface"
    raise StartupError(
        f"cannot tell what kind of model {model.uri} is. Point model.uri at a .py file, a folder with "
        f"{python.DEFAULT_FILE}, or a Hugging Face folder with config.json; for another file in a folder, "
        "set model.entrypoint."
    )
