"""Turn the argument of `jitney serve` into an `InferenceModel`."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jitney.cli.documents import read_documents
from jitney.errors import StartupError
from jitney_spec import API_VERSION, KIND, InferenceModel, SpecError, parse

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    resource: InferenceModel
    base: Path
    """Where a relative `model.uri` starts."""


def read(argument: str, *, in_cluster: bool) -> Target:
    path = Path(argument)
    if "://" in argument or path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return Target(_validate(_document_for(argument), argument), Path.cwd())

    resource = _validate(_only_model(read_documents(path), path), argument)
    if in_cluster:
        return Target(resource, Path.cwd())
    if ignored := resource.spec.cluster_only_fields():
        log.info("Ignoring what matters only in a cluster: %s.", ", ".join(ignored))
    return Target(resource, path.absolute().parent)


def _document_for(uri: str) -> dict[str, Any]:
    """The model is named after its repository, its folder or its file."""
    last = uri.partition("@")[0] if uri.startswith("hf://") else Path(uri).resolve().name.removesuffix(".py")
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", last.rpartition("/")[2]).lstrip("_.-") or "model"
    label = re.sub(r"[^a-z0-9]+", "-", name.lower())
    label = (label if label[0].isalpha() else f"model-{label}")[:63].rstrip("-")
    spec = {"model": {"uri": uri, "name": name}}
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": label}, "spec": spec}


def _only_model(documents: list[Any], path: Path) -> Any:
    models = [document for document in documents if isinstance(document, dict) and document.get("kind") == KIND]
    if not models:
        raise StartupError(f"{path} holds no {KIND}; it should begin with `apiVersion: {API_VERSION}`, `kind: {KIND}`.")
    if len(models) > 1:
        raise StartupError(f"{path} holds {len(models)} models, and a server runs one; give each a file of its own.")
    return models[0]


def _validate(document: Any, origin: str) -> InferenceModel:
    try:
        return parse(document)
    except SpecError as error:
        raise StartupError("\n       ".join(f"{origin}: {problem}" for problem in error.problems)) from None
