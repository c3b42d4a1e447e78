"""Embeddings, pooled and normalised as the model's sentence-transformers files say."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from jitney.errors import StartupError
from jitney.formats.huggingface.task import Task, read_json
from jitney.formats.interface import TakesTexts


def _token_at(tokens: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    return tokens.gather(1, index[:, None].expand(-1, 1, tokens.shape[2]))[:, 0]


# Each takes the token embeddings, and a mask of shape (rows, tokens, 1). Padding may be on either side.
_POOLINGS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "cls": lambda tokens, mask: _token_at(tokens, mask.argmax(1)),
    "max": lambda tokens, mask: tokens.masked_fill(mask == 0, -torch.inf).amax(1),
    "mean": lambda tokens, mask: (tokens * mask).sum(1) / mask.sum(1),
    "mean_sqrt_len_tokens": lambda tokens, mask: (tokens * mask).sum(1) / mask.sum(1).sqrt(),
    "lasttoken": lambda tokens, mask: _token_at(tokens, mask.cumsum(1).argmax(1)),
}
_FLAG_NAMES = {"cls_token": "cls", "max_tokens": "max", "mean_tokens": "mean"}


class Embeddings(Task):
    auto_class = "AutoModel"
    signature = TakesTexts({"truncate": False}, lists_lone_input=False)

    def __init__(self, folder: Path) -> None:
        modules = {step["type"].rpartition(".")[2]: step["path"] for step in read_json(folder / "modules.json") or []}
        pooling = read_json(folder / modules.get("Pooling", "") / "config.json") if "Pooling" in modules else {}
        if pooling is None:
            raise StartupError(f"{folder} lacks {modules['Pooling']}/config.json; copy the whole model folder.")
        self._poolings = _pooling_names(pooling)
        self._normalise = "Normalize" in modules

        text_settings = read_json(folder / "sentence_bert_config.json") or {}
        self.max_tokens = text_settings.get("max_seq_length")
        self._lower_case = text_settings.get("do_lower_case", False)
        prompts = read_json(folder / "config_sentence_transformers.json") or {}
        self._prompt = prompts.get("prompts", {}).get(prompts.get("default_prompt_name")) or ""

        unknown = (modules.keys() - {"Transformer", "Pooling", "Normalize"}) | (set(self._poolings) - set(_POOLINGS))
        if self._prompt and not pooling.get("include_prompt", True):
            unknown.add("pooling without the prompt")
        if unknown:
            raise StartupError(
                f"the model uses {', '.join(sorted(unknown))}, which the huggingface format does not run; "
                "call sentence-transformers from a Model class of your own (format: python)."
            )

    def uses_weight(self, name: str) -> bool:
        return not name.startswith("pooler.")

    def rewrite(self, text: str) -> str:
        text = self._prompt + text
        return text.lower() if self._lower_case else text

    def head(self, output: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        weights = mask[:, :, None].to(output.dtype)
        pooled = torch.cat([_POOLINGS[name](output, weights) for name in self._poolings], dim=1)
        return torch.nn.functional.normalize(pooled, dim=1) if self._normalise else pooled

    def results(self, rows: NDArray[Any], parameters: Mapping[str, Any]) -> Any:
        return rows


def _pooling_names(config: dict[str, Any]) -> list[str]:
    """Newer files name the mode; older ones have a flag for each, joined in a fixed order."""
    if named := config.get("pooling_mode"):
        return [named] if isinstance(named, str) else list(named)
    flags = (key.removeprefix("pooling_mode_") for key in config if key.startswith("pooling_mode_") and config[key])
    names = {_FLAG_NAMES.get(flag, flag) for flag in flags} or {"mean"}
    return [name for name in _POOLINGS if name in names] + sorted(names - set(_POOLINGS))
