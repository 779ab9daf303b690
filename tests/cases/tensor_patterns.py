"""Tensors that are kept, on the GPU if there is one. Usage: MODE [--fixed] [STEPS]

Leaks, which --fixed mends as gpuprof advises:
  total       Training with `total += loss`. Backward frees the tensors, but the graph's nodes stay.
  validation  Without no_grad(), a list of losses keeps every batch's activations.
  outputs     Training keeps each output, with the nodes of its graph but nothing that they saved.
  features    Under no_grad(), the outputs of two layers are kept.
Not leaks:
  healthy     Training with a moving average of the loss.
  deep        One forward pass needs more memory than the GPU has.
  weights     So does the model.
"""

import collections
import itertools
import sys
import time

import torch
from torch import nn

mode, fixed = sys.argv[1], "--fixed" in sys.argv
steps = range(int(sys.argv[-1])) if sys.argv[-1].isdigit() else itertools.count()
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_num_threads(1)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(width, device=device), nn.Linear(width, width, device=device)

    def forward(self, x):
        hidden = self.linear(self.norm(x))
        return x + hidden.relu()


width, depth, batch = {"deep": (256, 60, 8192), "weights": (1024, 300, 1)}.get(mode, (64, 6, 32))
model = nn.Sequential(*[Block(width) for _ in range(depth)])
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
kept, total = collections.deque(maxlen=20) if fixed else [], 0

for step in steps:
    x = torch.randn(batch, width, device=device)
    if mode == "features":
        with torch.no_grad():
            early = model[0](x)
            kept.append((early, model[1](early)))
    elif mode == "validation":
        with torch.set_grad_enabled(not fixed):
            loss = model(x).square().mean()  # VALIDATION
        kept.append(loss.item() if fixed else loss)
    else:
        out = model(x)
        loss = out.square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if mode == "total":
            total += loss.item() if fixed else loss  # TOTAL
        elif mode == "outputs":
            kept.append(out)
        else:
            total = 0.9 * total + 0.1 * loss.detach()
    if step >= 2:
        print("step" if step > 2 else "ready", flush=True)
    time.sleep(0.005)
