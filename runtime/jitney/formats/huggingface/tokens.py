"""Text to tokens, and tokens to padded arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitney.errors import StartupError, bad_input
from jitney.formats.huggingface.folder import USE_PYTHON

# No vocabulary's tokens average this many characters, so there is no need to tokenise a longer text to know its fate.
_MOST_CHARACTERS_PER_TOKEN = 128
_LIMIT_IF_UNSTATED = 8192
# One request holds a worker for all of its windows.
_MOST_WINDOWS = 256
# These count positions from the padding token's id, which leaves two fewer for the text.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")


class Encoding(NamedTuple):
    inputs: Sequence[Sequence[int]]
    """The tokens' values for each of the model's inputs."""
    offsets: Sequence[tuple[int, int]] = ()
    """Each token's first character, and the one after its last."""
    texts: Sequence[int | None] = ()
    """Which text of a pair each token is from; None for a special one."""

    @property
    def length(self) -> int:
        return len(self.inputs[0])

    def select(self, positions: Sequence[int]) -> "Encoding":
        def pick(values: Sequence[Any]) -> list[Any]:
            return [values[position] for position in positions]

        return Encoding([pick(values) for values in self.inputs], pick(self.offsets), pick(self.texts))


class Tokens:
    def __init__(self, tokenizer: Any, config: Any, task_limit: int | None, *, with_offsets: bool) -> None:
        # Given no vocabulary, transformers makes a tokenizer to which every word is unknown.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise StartupError(f"{tokenizer.name_or_path} has no tokenizer; save it there with save_pretrained.")
        if with_offsets and not tokenizer.is_fast:
            raise StartupError(f"the task needs offsets, which this tokenizer lacks; {USE_PYTHON}.")
        self.tokenizer = tokenizer
        self._with_offsets = with_offsets
        has_types = "token_type_ids" in tokenizer.model_input_names and getattr(config, "type_vocab_size", 0) > 0
        self.input_names = ["input_ids", "attention_mask", *["token_type_ids"] * has_types]

        positions = getattr(config, "max_position_embeddings", -1) - 2 * (config.model_type in _OFFSET_POSITIONS)
        limits = (task_limit or tokenizer.model_max_length, positions)
        self.limit: int = min((limit for limit in limits if 0 < limit < 10**9), default=_LIMIT_IF_UNSTATED)
        # A decoder finds the end of each text by this id, so without one it can take only one text at a time.
        pad_id = getattr(config, "pad_token_id", None)
        self.can_pad = pad_id is not None
        self._pads_on_left = tokenizer.padding_side == "left"
        self._pad_values = [pad_id or 0, 0, 0]

    def encode(self, texts: Sequence[str], *, truncate: bool) -> Encoding:
        """One text, or a pair."""
        most_characters = self.limit * _MOST_CHARACTERS_PER_TOKEN
        if not truncate and (characters := sum(map(len, texts))) > most_characters:
            raise self._too_long(f"{characters} characters")
        encoding = self._tokenize([text[:most_characters] for text in texts], self.limit if truncate else None)
        if encoding.length > self.limit:
            raise self._too_long(f"{encoding.length} tokens")
        if encoding.length == 0:
            raise bad_input("a text is empty; send at least one word")
        return encoding

    def windows(self, question: str, context: str, length: int, overlap: int) -> list[Encoding]:
        """The question with each stretch of the context, in at most `length` tokens."""
        if length > self.limit:
            raise bad_input(f"max_seq_len is {length}, and the model takes {self.limit} tokens; lower it")
        too_long = bad_input(f"the context takes more than {_MOST_WINDOWS} windows; send it in several requests")
        if len(question) + len(context) > _MOST_WINDOWS * length * 16:
            raise too_long
        whole = self._tokenize([question, context], None)
        if 0 not in whole.texts or 1 not in whole.texts:
            raise bad_input("the question or the context is empty; send at least one word in each")
        first, end = whole.texts.index(1), whole.length - whole.texts[::-1].index(1)
        room = length - (whole.length - (end - first))
        if end - first <= room:
            return [whole]
        if room <= overlap:
            raise bad_input(
                f"the question leaves {max(room, 0)} tokens of a window for the context, and windows overlap by "
                f"{overlap}; shorten the question, raise max_seq_len or lower doc_stride"
            )
        starts = range(first, end - overlap, room - overlap)
        if len(starts) > _MOST_WINDOWS:
            raise too_long
        before, after = range(first), range(end, whole.length)
        return [whole.select([*before, *range(start, min(start + room, end)), *after]) for start in starts]

    def pad(self, encodings: Sequence[Encoding], length: int) -> list[NDArray[np.int64]]:
        arrays = [np.full((len(encodings), length), value) for value in self._pad_values[: len(self.input_names)]]
        for row, encoding in enumerate(encodings):
            place = self.place(encoding)
            for array, values in zip(arrays, encoding.inputs, strict=True):
                array[row, place] = values
        return arrays

    def place(self, encoding: Encoding) -> slice:
        """Where its tokens are in a padded row."""
        return slice(-encoding.length, None) if self._pads_on_left else slice(encoding.length)

    def sample(self, rows: int, length: int) -> list[NDArray[np.int64]]:
        """Inputs of this shape, in which each row is a little more padded than the last."""
        length = min(length, self.limit)
        whole = self.encode(["the quick brown fox " * length], truncate=True).inputs
        return self.pad([Encoding([part[: max(1, length - row)] for part in whole]) for row in range(rows)], length)

    def _tokenize(self, texts: Sequence[str], max_length: int | None) -> Encoding:
        encoded = self.tokenizer(
            *texts,
            truncation=max_length is not None,
            max_length=max_length,
            return_attention_mask=True,
            return_offsets_mapping=self._with_offsets,
        )
        inputs = [encoded[name] for name in self.input_names]
        if self._with_offsets:
            return Encoding(inputs, encoded["offset_mapping"], encoded.sequence_ids())
        return Encoding(inputs)

    def _too_long(self, amount: str) -> Exception:
        return bad_input(
            f"a text has {amount}, and the model takes {self.limit} tokens; shorten it, or have it cut with "
            '"parameters": {"truncate": true} in the request, or the same in model.parameters'
        )
