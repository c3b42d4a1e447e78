"""Your own code and weights: this one prices a taxi ride with a linear model."""

import json

import torch


class Model:
    def __init__(self, context):
        self.example = {"kilometres": 3, "minutes": 10}
        saved = json.loads((context.model_dir / "weights.json").read_text())
        self.device = context.device
        self.features = saved["features"]
        self.layer = torch.nn.Linear(len(self.features), 1, device=self.device)
        self.layer.load_state_dict({name: torch.tensor(saved[name]) for name in ("weight", "bias")})

    def preprocess(self, ride):
        try:
            return [float(ride[name]) for name in self.features]
        except (KeyError, TypeError):
            raise ValueError(f"send a JSON object with the numbers {' and '.join(self.features)}") from None

    @torch.inference_mode()
    def predict(self, rides):
        fares = self.layer(torch.tensor(rides, device=self.device))
        return [{"fare": round(fare, 2)} for fare in fares.flatten().tolist()]
