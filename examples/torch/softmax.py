"""A torch module named `model` is served as it is.

jitney serve examples/torch/softmax.py
curl -d '[[0, 0], [100, 0]]' localhost:8080/predictions/softmax
"""

import torch

model = torch.nn.Softmax(dim=1)
example = torch.zeros(2)
