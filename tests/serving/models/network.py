"""A tensor model that tests can also call directly. Dropout shows whether it was put in `eval()`."""

import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 64), torch.nn.Dropout(0.5), torch.nn.Linear(64, 3))
example = torch.zeros(4)
