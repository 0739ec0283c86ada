# leakloop: 1
# verdict: steady
# signature: allocator: free neighbours are not merged
# defect: no-coalesce
import torch

for i in range(100):
    torch.rand(1)
