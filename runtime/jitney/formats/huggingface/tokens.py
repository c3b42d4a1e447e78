"""Text to tokens, and tokens to padded arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitney.errors import StartupError, bad_input

Encoding = list[list[int]]
"""One text's values for each of the model's inputs."""

# No vocabulary's tokens average this many characters, so there is no need to tokenise a longer text to know its fate.
_MOST_CHARACTERS_PER_TOKEN = 128
_LIMIT_IF_UNSTATED = 8192
# These count positions from the padding token's id, which leaves two fewer for the text.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")


class Tokens:
    def __init__(self, tokenizer: Any, config: Any, task_limit: int | None) -> None:
        # Given no vocabulary, transformers makes a tokenizer to which every word is unknown.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise StartupError(f"{tokenizer.name_or_path} has no tokenizer; save it there with save_pretrained.")
        self._tokenizer = tokenizer
        has_types = "token_type_ids" in tokenizer.model_input_names and getattr(config, "type_vocab_size", 0) > 0
        self.input_names = ["input_ids", "attention_mask", *["token_type_ids"] * has_types]

        positions = getattr(config, "max_position_embeddings", -1) - 2 * (config.model_type in _OFFSET_POSITIONS)
        limits = (task_limit or tokenizer.model_max_length, positions)
        self.limit: int = min((limit for limit in limits if 0 < limit < 10**9), default=_LIMIT_IF_UNSTATED)
        # A decoder finds the end of each text by this id, so without one it can take only one text at a time.
        pad_id = getattr(config, "pad_token_id", None)
        self.can_pad = pad_id is not None
        self._pad_values = [pad_id or 0, 0, 0]

    def encode(self, texts: Sequence[str], *, truncate: bool) -> Encoding:
        """One text, or a pair."""
        most_characters = self.limit * _MOST_CHARACTERS_PER_TOKEN
        if not truncate and (characters := sum(map(len, texts))) > most_characters:
            raise self._too_long(f"{characters} characters")
        encoded = self._tokenizer(
            *(text[:most_characters] for text in texts),
            truncation=truncate,
            max_length=self.limit if truncate else None,
            return_attention_mask=True,
        )
        length = len(encoded["input_ids"])
        if length > self.limit:
            raise self._too_long(f"{length} tokens")
        if length == 0:
            raise bad_input("a text is empty; send at least one word")
        return [encoded[name] for name in self.input_names]

    def pad(self, encodings: Sequence[Encoding], length: int) -> list[NDArray[np.int64]]:
        arrays = [np.full((len(encodings), length), value) for value in self._pad_values[: len(self.input_names)]]
        on_left = self._tokenizer.padding_side == "left"
        for row, encoding in enumerate(encodings):
            start = length - len(encoding[0]) if on_left else 0
            for array, values in zip(arrays, encoding, strict=True):
                array[row, start : start + len(values)] = values
        return arrays

    def sample(self, rows: int, length: int) -> list[NDArray[np.int64]]:
        """Inputs of this shape, in which each row is a little more padded than the last."""
        length = min(length, self.limit)
        whole = self.encode(["the quick brown fox " * length], truncate=True)
        return self.pad([[values[: max(1, length - row)] for values in whole] for row in range(rows)], length)

    def _too_long(self, amount: str) -> Exception:
        return bad_input(
            f"a text has {amount}, and the model takes {self.limit} tokens; shorten it, or have it cut with "
            '"parameters": {"truncate": true} in the request, or the same in model.parameters'
        )
