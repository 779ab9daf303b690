"""A job that is installed and started by its console script, so that all of its code is in site-packages."""

import torch

from .data import Images


def main():
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.Linear(1024, 1024))
    optimizer = torch.optim.AdamW(model.parameters())
    for step, x in enumerate(torch.utils.data.DataLoader(Images(), batch_size=16)):
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if step == 2:
            print("ready", flush=True)
