"""Train a ranker on the GPU. Negatives are drawn on the host, from a set difference made anew for each user."""

import itertools
import random

import torch
from torch import nn

ITEMS = 30_000


def draw_negatives(users, history):
    negatives = []
    for user in users:
        candidates = list(set(range(ITEMS)) - history[user])  # CANDIDATES
        negatives.append(random.choice(candidates))
    return negatives


def main():
    torch.set_num_threads(1)
    history = [set(random.sample(range(ITEMS), 20)) for _ in range(2000)]
    features = torch.randn(ITEMS, 64)
    tower = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1)).cuda()
    optimizer = torch.optim.Adam(tower.parameters())
    for step in itertools.count():
        users = random.sample(range(len(history)), 64)
        items = [next(iter(history[user])) for user in users] + draw_negatives(users, history)
        liked, other = tower(features[items].pin_memory().cuda(non_blocking=True)).chunk(2)
        optimizer.zero_grad()
        nn.functional.softplus(other - liked).mean().backward()
        optimizer.step()
        if step == 3:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
