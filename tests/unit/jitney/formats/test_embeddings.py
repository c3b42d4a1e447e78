import json

import pytest
import torch
import transformers

from jitney.errors import StartupError
from jitney.formats.huggingface.folder import Folder
from jitney.formats.huggingface.tasks.embeddings import Embeddings


def task(folder, pooling, *more_modules):
    modules = [{"type": f"sentence_transformers.models.{name}", "path": name} for name in ("Pooling", *more_modules)]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "Pooling").mkdir(exist_ok=True)
    (folder / "Pooling/config.json").write_text(json.dumps(pooling))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "word"]
    transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    return Embeddings(transformers.BertConfig(hidden_size=2), Folder(folder))


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_mean_tokens": True}, [2, -3]),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [1, -2]),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}, [3, -2, 2, -3]),
        ({"pooling_mode": "lasttoken"}, [3, -4]),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, [4 / 2**0.5, -6 / 2**0.5]),
    ],
)
def test_pooling_leaves_out_padding_on_either_side(tmp_path, pooling, expected):
    tokens = torch.tensor([[[1.0, -2], [3, -4], [9, 9]], [[9, 9], [1, -2], [3, -4]]])
    pooled = task(tmp_path, pooling).head([tokens], {"attention_mask": torch.tensor([[1, 1, 0], [0, 1, 1]])})
    assert pooled.tolist() == [pytest.approx(expected)] * 2


def test_a_step_that_would_be_left_out_is_refused(tmp_path):
    with pytest.raises(StartupError, match="uses Dense"):
        task(tmp_path, {}, "Dense")
