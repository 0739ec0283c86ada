import gc

import torch
from torch import nn

torch.manual_seed(0)
for step in range(12):
    pair = [torch.rand(50)]
    pair.append(pair)
    del pair
    gc.collect()
