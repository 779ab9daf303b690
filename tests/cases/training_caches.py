"""A training loop beside full caches of NumPy arrays, which drop older items as they take new ones. Usage: lru|replay

Nothing leaks, though the heap may grow for a while as the new items fragment it.
"""

import functools
import itertools
import random
import sys

import numpy as np
import torch

mode = sys.argv[1]
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 1024))
optimizer = torch.optim.AdamW(model.parameters())


@functools.lru_cache(maxsize=1500)
def features(key):
    return np.ones(8192)


replay = [np.ones(16384) for _ in range(2000 * (mode == "replay"))]
for key in range(1500 * (mode == "lru")):
    features(-key)

for step in itertools.count(1):
    model(torch.randn(64, 512)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if mode == "lru":
        features(step)
    else:
        replay[random.randrange(len(replay))] = np.ones(16384)
    if step == 3:
        print("ready", flush=True)
