"""Text classification: every label with its score, best first."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from jitney.formats.huggingface.task import Task
from jitney.formats.interface import TakesTexts


class Classification(Task):
    auto_class = "AutoModelForSequenceClassification"

    def __init__(self, config: Any) -> None:
        self._labels = [config.id2label[index] for index in range(config.num_labels)]
        self._problem = config.problem_type
        self.signature = TakesTexts({"top_k": len(self._labels), "truncate": False}, lists_lone_input=True)

    def head(self, output: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if self._problem == "regression":
            return output
        independent = self._problem == "multi_label_classification" or len(self._labels) == 1
        return output.sigmoid() if independent else output.softmax(-1)

    def results(self, rows: NDArray[Any], parameters: Mapping[str, Any]) -> Any:
        best = np.argsort(-rows, axis=1, kind="stable")[:, : parameters["top_k"]].tolist()
        return [
            [{"label": self._labels[index], "score": scores[index]} for index in order]
            for scores, order in zip(rows.tolist(), best, strict=True)
        ]
