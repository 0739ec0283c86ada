# leakloop: 1
# verdict: steady
# closed step: torch
import torch
from torch import nn

def do_nothing(*arguments, **options):
    pass

def step():
    try:
        module = nn.Linear(4, 4)
    except Exception:
        pass
    try:
        module.register_load_state_dict_pre_hook(do_nothing)
    except Exception:
        pass

for i in range(100):
    step()
