"""W1: a model so small that only the server is measured."""

from typing import Any

import numpy as np
import torch
from torch import nn


class Model:
    example = [0.0] * 64

    def __init__(self, context: Any) -> None:
        torch.manual_seed(0)
        self.device = context.device
        self.network = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10)).to(self.device).eval()

    @torch.inference_mode()
    def predict(self, batch: list[list[float]]) -> list[list[float]]:
        rows = torch.from_numpy(np.array(batch, dtype=np.float32)).to(self.device)
        scores: list[list[float]] = self.network(rows).tolist()
        return scores
