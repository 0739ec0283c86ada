# leakloop: 1
# verdict: steady
# signature: allocator: free neighbours are not merged
# defect: retry-remainder
import torch

for i in range(100):
    torch.rand(1)
    torch.rand(400000)
