"""Train a classifier on the GPU and count hits per class, as in the tutorial: one comparison for each sample."""

import collections
import itertools

import torch
from torch import nn


class ClassAccuracy:
    def __init__(self):
        self.hits, self.seen = collections.Counter(), collections.Counter()

    def update(self, logits, labels, names):
        for guess, label, name in zip(logits.argmax(1), labels, names):
            if guess == label:  # COMPARE
                self.hits[name] += 1
            self.seen[name] += 1


def main():
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Linear(512, 1024), nn.LayerNorm(1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 20)
    ).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    batches = [(torch.randn(256, 512).pin_memory(), torch.randint(20, (256,)).pin_memory()) for _ in range(16)]
    accuracy = ClassAccuracy()
    for step, (features, classes) in enumerate(itertools.cycle(batches)):
        x, y = features.cuda(non_blocking=True), classes.cuda(non_blocking=True)
        logits = model(x)
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, y).backward()
        optimizer.step()
        accuracy.update(logits.detach(), y, classes.tolist())
        if step == 5:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
