"""Export a module, so that it can be served without its code.

python examples/torch/export.py && jitney serve doubler.pt2
curl -d '[[1, 2], [3, 4]]' localhost:8080/predictions/doubler
"""

import torch


class Doubler(torch.nn.Module):
    def forward(self, values):
        return 2 * values


two_rows = torch.zeros(2, 2)
program = torch.export.export(Doubler().eval(), (two_rows,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
torch.export.save(program, "doubler.pt2")
