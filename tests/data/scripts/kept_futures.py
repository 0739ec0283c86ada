"""The model runs in another thread."""

import torch
from concurrent.futures import ThreadPoolExecutor
from torch import nn

model = nn.Linear(8, 4)
pool = ThreadPoolExecutor(1)
jobs = []
for i in range(30):
    job = pool.submit(model, torch.randn(4, 8))
    job.result()
    jobs.append(job)
