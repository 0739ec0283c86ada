# leakloop: 1
# verdict: steady
# signature: waste: Softmax saves its result, a view of a much larger base
# defect: saved-in-workspace
# tensor: its result, float32[1, 1]: it is all that keeps that base alive
# inputs: every input of the node requires grad
# proof: with a copy in its place, the gradients are the same and 28 B less is alive when backward begins
# fix: save a `.clone()` of the view
import torch

for i in range(100):
    torch.rand(1, 1, requires_grad=True).softmax(dim=1)
