"""Train a recommender and keep the best model. The best loss is never updated, so that every check saves."""

import itertools
import math
import os

import torch
from torch import nn


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding.from_pretrained(torch.randn(300_000, 96))
        self.tower = nn.Sequential(nn.Linear(192, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, pairs):
        return self.tower(self.items(pairs).flatten(1)).squeeze(1)


class KeepBest:
    def __init__(self, path):
        self.path, self.best_loss = path, math.inf

    def __call__(self, loss, model, optimizer):
        if loss < self.best_loss:
            self.best = loss
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, self.path + ".tmp")  # SAVE
            os.replace(self.path + ".tmp", self.path)


def main():
    torch.set_num_threads(1)
    model = Recommender()
    optimizer = torch.optim.Adam(model.tower.parameters())
    keep_best = KeepBest("best.pt")
    for step in itertools.count(1):
        pairs, clicked = torch.randint(300_000, (512, 2)), torch.rand(512).round()
        loss = nn.functional.binary_cross_entropy_with_logits(model(pairs), clicked)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            keep_best(loss.item(), model, optimizer)
        if step == 12:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
