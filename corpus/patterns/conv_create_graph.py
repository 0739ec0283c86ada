# leakloop: 1
# verdict: grows
# With create_graph and no zero_grad, each .grad chains onto the one before.
import torch
import torch.nn.functional as F
from torch import nn

conv1 = nn.Conv2d(1, 2, kernel_size=2, bias=False)
conv2 = nn.Conv2d(2, 2, kernel_size=2, bias=False)
head = nn.Linear(2, 100000, bias=False)
optimizer = torch.optim.Adam([*conv1.parameters(), *conv2.parameters(), *head.parameters()])
image = torch.rand(1, 1, 3, 3)
target = torch.rand(1, 100000)
weights = torch.rand(1, 100000)
for i in range(1000):
    output = head(conv2(conv1(image)).view(1, -1))
    loss = F.mse_loss(output, target, reduction="none").mean(dim=0).unsqueeze(0)
    torch.autograd.backward(loss, weights, create_graph=True)
    optimizer.step()
