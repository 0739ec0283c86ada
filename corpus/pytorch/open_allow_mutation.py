# leakloop: 1
# verdict: steady
# signature: steady-state: regional leak held by _AllowMutationOnSavedContext.sid_to_tid
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# held by: c10::impl::torchDispatchModeState -> SafePyObjectT -> _CloneArgBeforeMutateMode.ctx -> _AllowMutationOnSavedContext.sid_to_tid -> defaultdict -> set
import torch
from torch.autograd import graph

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t1 = t1.exp()

with graph.allow_mutation_on_saved_tensors():
    for i in range(100):
        step()
