"""Load a Hugging Face folder: its task, its tokenizer, and its network on an engine."""

from pathlib import Path
from typing import Any

import torch
import transformers

from jitney.errors import StartupError
from jitney.formats.engines import Engine
from jitney.formats.engines.pytorch import TorchEngine
from jitney.formats.huggingface.classification import Classification
from jitney.formats.huggingface.embeddings import Embeddings
from jitney.formats.huggingface.task import Task, read_json
from jitney.formats.huggingface.text import TextModel
from jitney.formats.huggingface.tokens import Tokens
from jitney.formats.interface import Placement
from jitney.formats.settings import refuse_settings

_OWN_CODE = "serve it with a Model class of your own (format: python)"


def load(placement: Placement) -> TextModel:
    spec, folder = placement.spec, placement.path
    if not (folder / "config.json").is_file():
        raise StartupError(f"{spec.model.uri} has no config.json; name the folder that save_pretrained wrote.")
    if spec.model.entrypoint:
        raise StartupError("model.entrypoint would have no effect with format: huggingface; remove one of them.")
    on_onnx = spec.runtime.engine == "onnxruntime"
    read = ("model.task", "model.parameters", "runtime.engine", "runtime.precision")
    refuse_settings(spec, "engine: onnxruntime", but=read if on_onnx else (*read, "runtime.compile"))

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = _from_folder(transformers.AutoConfig, folder)
    task = _task(spec.model.task, config, folder)
    tokens = Tokens(_from_folder(transformers.AutoTokenizer, folder), config, task.max_tokens)
    return TextModel(task, tokens, (_onnx_engine if on_onnx else _torch_engine)(task, tokens, placement), placement)


def _task(name: str, config: Any, folder: Path) -> Task:
    architectures = config.architectures or []
    if name == "auto" and any(name.endswith("ForSequenceClassification") for name in architectures):
        name = "text-classification"
    if name == "text-classification":
        return Classification(config)
    if name == "feature-extraction" or read_json(folder / "modules.json"):
        return Embeddings(folder)
    raise StartupError(
        f"{', '.join(architectures) or config.model_type} is neither a text classifier nor a sentence-transformers "
        f"model. For its mean token embeddings set model.task: feature-extraction; for anything else, {_OWN_CODE}."
    )


def _from_folder(auto_class: Any, folder: Path, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(folder, local_files_only=True, trust_remote_code=False, **options)
    except Exception as error:  # Each of the file formats has errors of its own.
        if "trust_remote_code" in str(error):
            raise StartupError(f"{folder} needs code of its own, which is never run unasked; {_OWN_CODE}.") from None
        cause = str(error).strip().partition("\n")[0]
        raise StartupError(f"{auto_class.__name__} cannot read {folder}: {cause} Check that it is complete.") from None


class _Network(torch.nn.Module):
    """The model and its task's last step, with tensors in and one tensor out, which any engine can run."""

    def __init__(self, task: Task, tokens: Tokens, folder: Path, **options: Any) -> None:
        super().__init__()
        auto_class = getattr(transformers, task.auto_class)
        self.model, loading = _from_folder(auto_class, folder, output_loading_info=True, **options)
        # transformers fills missing weights with random ones, and the answers would look right.
        if missing := sorted(name for name in loading["missing_keys"] if task.uses_weight(name)):
            raise StartupError(f"{folder} has no weights for {', '.join(missing[:4])}; check model.task.")
        self._head = task.head
        self._input_names = tokens.input_names

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        inputs = dict(zip(self._input_names, tensors, strict=True))
        return self._head(self.model(**inputs)[0].float(), inputs["attention_mask"])


def _torch_engine(task: Task, tokens: Tokens, placement: Placement) -> Engine:
    return TorchEngine(_Network(task, tokens, placement.path), placement)


def _onnx_engine(task: Task, tokens: Tokens, placement: Placement) -> Engine:
    try:
        from jitney.formats.engines import export, onnx
    except ModuleNotFoundError as error:
        raise StartupError(
            f"engine: onnxruntime needs {error.name}, from the onnx extra: pip install onnx onnxruntime onnxscript"
        ) from None

    def network() -> torch.nn.Module:
        return _Network(task, tokens, placement.path, dtype=torch.float32, attn_implementation="eager").eval()

    samples = [tokens.sample(2, 12), tokens.sample(3, 7), tokens.sample(1, 20)]
    return onnx.OnnxEngine(export.exported(network, samples, placement), placement)
