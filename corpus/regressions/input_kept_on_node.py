# leakloop: 1
# verdict: steady
# signature: waste: Sin keeps a tensor after backward
# defect: input-kept-on-node
# tensor: a tensor, 4 bytes: it stays for as long as the result is held
# inputs: every input of the node requires grad
# proof: dropping it once backward has ended frees 4 B
# fix: keep it with `save_for_backward`, whose tensors backward frees
import torch

for i in range(100):
    torch.rand(1).requires_grad_().sin().sin().backward()
