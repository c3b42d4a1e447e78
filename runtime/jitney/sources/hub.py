"""Download an `hf://` model into the Hugging Face cache."""

import logging
import mmap
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import constants, errors, list_repo_files, snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from jitney.errors import StartupError, first_line
from jitney.sources import cache
from jitney.sources.progress import Progress
from jitney.sources.retry import Transient, may_pass, retrying
from jitney_spec.uri import Uri

# Popular repositories hold the same weights in up to ten forms, of which one is needed.
_OTHER_FRAMEWORKS = ["*.h5", "*.msgpack", "*.ot", "*.onnx*", "*.tflite", "*.gguf", "onnx/*", "openvino/*", "coreml/*"]
_PICKLED_WEIGHTS = ["pytorch_model*.bin"]
_TORCH_WEIGHTS = (".safetensors", ".bin", ".pt", ".pt2", ".pth")
_GRAPHS = ("onnx/model.onnx", "model.onnx")

Snapshot = Callable[..., Path]


def download(source: Uri, format: str | None) -> Path:
    """The files that `format` needs. None is for an artifact."""
    # Its warnings quote signed URLs, and what matters in them is raised as well.
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    progress = Progress(f"hf://{source.name}")

    def snapshot(**filters: Any) -> Path:
        return Path(snapshot_download(source.name, revision=source.revision, tqdm_class=_bar(progress), **filters))

    def attempt() -> Path:
        try:
            return _choose(source, format, snapshot)
        except StartupError:
            raise
        except Exception as error:
            raise _explain(error, source) from None

    path = retrying(attempt)
    progress.finish()
    return path


def _choose(source: Uri, format: str | None, snapshot: Snapshot) -> Path:
    if format == "python":
        return snapshot()
    if format == "onnx":
        if graph := _graph(source, snapshot):
            return graph
        raise StartupError(f"it has no {' or '.join(_GRAPHS)}. Remove model.format, or download a graph and name it.")
    folder = snapshot(ignore_patterns=_OTHER_FRAMEWORKS + _PICKLED_WEIGHTS)
    if not any(folder.glob("*.safetensors")):
        folder = snapshot(ignore_patterns=_OTHER_FRAMEWORKS)
    if format not in ("auto", None) or any(path.suffix in _TORCH_WEIGHTS for path in folder.rglob("*")):
        return folder
    return (_graph(source, snapshot) or folder) if format else snapshot()


def _graph(source: Uri, snapshot: Snapshot) -> Path | None:
    try:
        names = list_repo_files(source.name, revision=source.revision)
    except Exception:  # Offline, the cache may have it. If not, this raises the cause.
        folder = snapshot(allow_patterns=[])
        if not (names := [str(path.relative_to(folder)) for path in folder.rglob("*.onnx")]):
            raise
    graphs = [name for name in names if name.endswith(".onnx")]
    if not (name := next((name for name in _GRAPHS if name in graphs), graphs[0] if len(graphs) == 1 else None)):
        return None

    graph = snapshot(allow_patterns=[name]) / name
    if not (data := _external_data(graph)):
        return graph
    snapshot(allow_patterns=[str(PurePosixPath(name).parent / each) for each in data])
    if missing := [each for each in data if not (graph.parent / each).is_file()]:
        raise StartupError(f"{name} keeps its weights in {missing[0]}, which the repository lacks. Tell its owner.")
    # The hub's cache is made of links, and ONNX Runtime follows none out of the graph's folder.
    return cache.gather({each: graph.parent / each for each in (graph.name, *data)}) / graph.name


def _external_data(graph: Path) -> list[str]:
    """The value of each `location` entry, found without parsing what may be gigabytes."""
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        starts = [found.end() for found in re.finditer(rb"\n\x08location\x12[\x01-\x7f]", content)]
        return sorted({content[start : start + content[start - 1]].decode() for start in starts})


def _bar(progress: Progress) -> type[tqdm]:
    bars: list[tqdm] = []
    earlier_bytes = progress.total_bytes

    class Bar(tqdm):
        """Draws nothing. Of the client's bars that count bytes, the one furthest on is passed to `progress`."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]
            if options.get("unit") == "B":
                bars.append(self)

        def update(self, n: float | None = 1) -> None:
            if any(bar is self for bar in bars):
                before = max(bar.n for bar in bars)
                self.n += n or 0
                progress.total_bytes = earlier_bytes + max(bar.total or 0 for bar in bars)
                progress.advance(int(max(bar.n for bar in bars) - before))

    return Bar


def _explain(error: Exception, source: Uri) -> Exception:
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error
    if isinstance(cause, errors.GatedRepoError):
        return StartupError("the model is gated. Accept its terms on its page, and set HF_TOKEN.")
    if isinstance(cause, errors.RepositoryNotFoundError):
        return StartupError("there is no such model, or it is private. Check the name, or set HF_TOKEN.")
    if isinstance(cause, errors.RevisionNotFoundError):
        return StartupError(f"the model has no branch, tag or commit {source.revision!r}. Check it, or leave it out.")
    if trouble := cache.trouble(error, constants.HF_HUB_CACHE, "HF_HOME"):
        return StartupError(trouble)
    if constants.HF_HUB_OFFLINE:
        return StartupError(f"HF_HUB_OFFLINE is set, and it is not in {constants.HF_HUB_CACHE}. Start once without.")
    status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else 0
    if status == 401:
        return StartupError("the hub does not accept the token. Check HF_TOKEN.")
    remedy = "Check the name and the network, or set HF_ENDPOINT to a mirror."
    if may_pass(status):
        return Transient(f"{constants.ENDPOINT} answered {status}", remedy)
    said = first_line(cause)
    return StartupError(f"it is not in the cache, and {constants.ENDPOINT} did not give it ({said}). {remedy}")
