# leakloop: 1
# verdict: grows
import torch

w2 = torch.rand(1, 3, 3, requires_grad=True)

def f0(x1, k=2):
    return x1 / x1 * x1.exp()

w6 = torch.rand(1, 3, requires_grad=True)

def f4(x5, k=2):
    try:
        (g7,) = torch.autograd.grad(w6.exp().mean(), w6, retain_graph=True)
    except RuntimeError:
        pass
    return (lambda x, k=x5: x.clone() * k)(x5 + x5, k=3) * x5.exp()

xs0 = []
for i in range(100):
    t3 = (lambda x, k=f0(torch.randn(1, 3, 3), k=3): x.tanh() * k)(w2, k=3)
    t8 = f4(t3.sum() + torch.rand(3, 3))
    xs0.append(t8)
