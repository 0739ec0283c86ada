# leakloop: 1
# verdict: steady
# signature: waste: Mul saves input 0 for nothing
# defect: mul-saves-both
# tensor: input 0, float32[2]: no wanted gradient uses it
# inputs: of the node's 2 inputs, counted from 0, only these require grad: 0
# proof: without it, the gradients are the same and 8 B less is alive when backward begins
# fix: save it only if an input whose gradient uses it requires grad, as `ctx.needs_input_grad` tells
import torch

a = torch.rand(1, requires_grad=True)
for i in range(100):
    (b,) = torch.autograd.grad((torch.rand(2) * a).exp().sum(), a, create_graph=True)
    b.backward()
