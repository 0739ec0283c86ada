# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in torch.distributions.transforms.Transform.inv, through ._inv
# closed step: torch
# seen in: 2.14.1 2.16.0
# cycle: TanhTransform._inv -> _InverseTransform._inv -> back to TanhTransform
import torch
import torch.distributions as D

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    distribution = D.TransformedDistribution(D.Normal(t1, 1.0), D.TanhTransform(cache_size=1))
    t2 = distribution.log_prob(distribution.sample()).expand(4, 4)

for i in range(100):
    step()
