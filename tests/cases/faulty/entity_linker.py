"""Train an entity scorer beside a knowledge base held as Python objects. A full collection was added "against OOM"."""

import gc
import itertools
import random

import torch
from torch import nn


def load_entities(count):
    return [
        {"id": n, "aliases": [f"entity {n}"], "links": [random.randrange(count) for _ in range(4)]}
        for n in range(count)
    ]


def free_memory():
    gc.collect()  # COLLECT
    if torch.cuda.is_available():
        torch.cuda.empty_cache()


def train_step(model, optimizer, batch):
    links = torch.tensor([entity["links"] for entity in batch]) % 4096
    loss = nn.functional.cross_entropy(model(links), torch.tensor([entity["id"] % 512 for entity in batch]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def main():
    torch.set_num_threads(1)
    entities = load_entities(200_000)
    model = nn.Sequential(nn.EmbeddingBag(4096, 256), nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 512))
    optimizer = torch.optim.AdamW(model.parameters())
    for step in itertools.count():
        loss = train_step(model, optimizer, random.sample(entities, 512))
        if step % 5 == 0:
            print(f"step {step} loss {loss:.3f}")
            free_memory()
        if step == 6:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
