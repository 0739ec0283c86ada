# leakloop: 1
# verdict: steady
# signature: allocator: a segment is requested while a free block fits
# defect: cache-never-reused
import torch

for i in range(100):
    torch.rand(300000)
