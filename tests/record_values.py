"""Records what PyTorch gives for each expression, as data/values.jsonl. Run it after changing the list."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

# No two elements are close, and none is near a kink, so that finite differences are meaningful.
A = [[((7 * (4 * i + j)) % 12 - 5.5) * 0.3 for j in range(4)] for i in range(3)]
B = [[0.55 + (5 * (4 * i + j)) % 12 * 0.1 for j in range(4)] for i in range(3)]

EXPRESSIONS = """
-a; a.relu(); F.leaky_relu(a, 0.2); F.leaky_relu(a * b, 0.2, inplace=True); a.tanh(); a.sigmoid(); a.exp()
b.log(); a.sin(); a.cos(); a.clamp(-0.6, 0.9); a.clamp(min=0); a.ceil(); 2 / b; a ** 2; a ** 3; b ** 0.5
a ** 0; a.abs(); (a * 3).long().abs(); b.sqrt(); (a * 1).abs_(); (b * 1).sqrt_(); a.view(3, 2, 2).permute(2, 0, 1)
a.view(1, 3, 2, 2).permute(3, 2, 0, 1); F.dropout(a, 1); F.cross_entropy(a, torch.tensor([3, 0, 1]))
F.cross_entropy(a.t(), torch.tensor([2, 0, 1, 0]), ignore_index=0); F.cross_entropy(a[0], torch.tensor(2))
F.cross_entropy(a.view(2, 3, 2), torch.tensor([[2, 0], [-100, 1]]).t(), reduction="none"); F.cross_entropy(a, b)
F.cross_entropy(a, torch.tensor([3, 0, 1]), reduction="sum"); F.cross_entropy(a, b, reduction="none")
2 ** a; b ** a; a.clone(); a.t().contiguous(); a + b; a - b[0]; a * b[:, :1]; a / b; 1 - a; a * 2.5
a < b; a <= 0; a > b; a >= b; a.ceil() == 1; a.ceil() != 1; (a * 3).int(); (a * 3).long() * 2 - 1; a.bool()
(a * 3).int().relu() ** 2; -(a * 3).long().clamp(-1, 2); (a * 3).int() / 2; (a > 0).sum(0); (a > 0) * b
(a > 0) + (b > 1); torch.arange(5); torch.arange(1, 2, 0.25); torch.ones_like(a) + torch.zeros(4)
torch.arange(6).view(2, 3) @ torch.arange(6).view(2, 3).t()
a.sum(); a.sum(0); a.sum((0, 1), keepdim=True); a.mean(); a.t().mean(1); a[0, 0].sum(); a[:0].sum(0)
a.expand(3000, 3, 4).mean(); F.mse_loss(a, b); F.mse_loss(a, b, reduction="sum")
F.mse_loss(a.t(), b.t(), reduction="none"); a.softmax(1); a.t().softmax(0); a.argmax(); a.argmax(0)
a.t().argmax(1, keepdim=True); a.sort()[0]; a.sort(0, descending=True)[0]; a.t().sort()[1]
(torch.arange(90) * 1.7).sin().sort()[1]; a.ceil().int().sort(stable=True)[1]
a.ceil().sort(descending=True, stable=True)[1]; torch.cat([a, b[:1], a]); torch.cat([a, a[:, :0], b], 1)
torch.cat([torch.zeros(0), a]); torch.stack([a, b], 1); a.view(2, -1); a.t().reshape(-1)
a.unsqueeze(1).squeeze()
a.view(3, 2, 2).transpose(0, 2); a[1].expand(2, 4); a[1:, ::2]; a[..., None, -1]; a.chunk(2, 1)[1]
a @ b.t(); a.t() @ b; a @ b[0]; a[:, 0] @ b; a[0] @ b[1]; a[:, :0] @ b[:, :0].t(); a[:0] @ b.t()
a[0].expand(2, 4) @ b.t(); a[::2, ::2] @ b[:2]; a.view(3, 2, 2) @ b[:2]; a[:2, :2] @ b.view(3, 2, 2)
a.view(3, 1, 4) @ b.view(3, 4, 1); F.linear(a, b, a[:, 0])
F.conv2d(a.view(1, 1, 3, 4), b.view(3, 1, 2, 2))
F.conv2d(a.view(1, 2, 3, 2), b.view(3, 2, 2, 1), a[:, 1], 2, 1)
F.conv2d(a.view(2, 1, 3, 2).transpose(2, 3), b.view(2, 1, 2, 3), padding=(0, 1))
F.conv2d(a.view(1, 1, 3, 4)[:0], b.view(3, 1, 2, 2))
F.conv2d(a.view(1, 1, 3, 4).sin(), b.view(3, 1, 2, 2), a[:, 0]).tanh()
F.avg_pool2d(a.view(1, 3, 4), 2); F.avg_pool2d(a.view(1, 1, 3, 4), 2, 1, 1)
(a * 1).mul_(b); (a * 1).div_(b); (a * 1).sin_(); (a * 1).tanh_(); (a * 1).zero_(); (a * 1).copy_(b[0])
(a * 1)[1].mul_(b[0]).exp_(); (a * 1).t()[::2].add_(b[:, 0]).sigmoid_()
(lambda c: [c[0].mul_(b[0]), c[1:, 1].zero_(), c][2])(a * 1)
(lambda c: [c[0].expand(2, 4), c.mul_(b)][0])(a * 1)
checkpoint(lambda x: (x * b).tanh().exp(), a, use_reentrant=False)
"""


def record(expression):
    names = {"torch": torch, "F": F, "checkpoint": checkpoint, "a": torch.tensor(A), "b": torch.tensor(B)}
    result = eval(expression, names)
    return {
        "expression": expression,
        "type": str(result.dtype).removeprefix("torch.") + str(list(result.shape)),
        "values": [float(f"{value:.7g}") for value in result.flatten().tolist()],
    }


if __name__ == "__main__":
    header = {
        "torch": torch.__version__,
        "a": torch.tensor(A).flatten().tolist(),
        "b": torch.tensor(B).flatten().tolist(),
    }
    rows = [record(text.strip()) for line in EXPRESSIONS.strip().splitlines() for text in line.split(";")]
    (Path(__file__).parent / "data/values.jsonl").write_text("".join(json.dumps(row) + "\n" for row in [header, *rows]))
