"""Loops that leave a GPU idle, each for one reason, and one that does not. Import it in a job with CUDA."""

import gc
import time

import torch


def item_loop(steps):
    weights, total = torch.ones(64, device="cuda"), 0.0
    for _ in range(steps):
        loss = (weights * 2).sum()
        total += loss.item()  # ITEM


def launch_loop(steps):
    values = torch.ones(64, device="cuda")
    for _ in range(steps):
        values.add_(1)  # TINY


def slow_host(steps):
    values = torch.ones(64, device="cuda")
    for _ in range(steps):
        time.sleep(0.02)  # HOST
        values.add_(1)


def collecting(steps):
    values = torch.ones(64, device="cuda")
    for _ in range(steps):
        gc.collect()  # COLLECT
        values.add_(1)


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        time.sleep(0.02)  # DATASET
        return torch.ones(4)


def loading(steps):
    for _, batch in zip(range(steps), torch.utils.data.DataLoader(Slow())):
        batch.cuda().add_(1)
