"""A DDP job on the "nccl" backend, in which one rank can be made slow or stuck.

    torchrun --nproc-per-node 4 ddp_nccl.py [--wait item|cpu|launch]

--wait is where a rank's host meets its GPU in each step: in .item(), in .cpu(), or
nowhere, so that it ends up blocked in a launch. Each rank prints its own ready line.

Rank 1 looks for a file named `fault` before each step. The word in it plants a cause:
`lock`, `barrier` and `hook` stop the rank on the line with that mark, and `slow` makes
its backward pass slow on the line marked SLOW. Rank 0 keeps its count of steps in `steps`.
"""

import argparse
import os
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

held = threading.Lock()
held.acquire()
fault = ""


def gradient_hook(gradient):
    if fault == "hook":
        held.acquire()  # HOOK
    if fault == "slow":
        time.sleep(0.1)  # SLOW


def train_step(model, optimizer, batch, wait):
    if fault == "lock":
        held.acquire()  # LOCK
    if fault == "barrier":
        dist.barrier()  # BARRIER
    output = model(batch)  # FORWARD
    output.register_hook(gradient_hook)
    loss = output.square().mean()
    optimizer.zero_grad()
    loss.backward()  # BACKWARD
    optimizer.step()  # OPTIMIZER
    if wait == "item":
        loss.item()
    elif wait == "cpu":
        loss.cpu()


def main():
    global fault
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wait", choices=["item", "cpu", "launch"], default="item")
    args = parser.parse_args()
    torch.set_num_threads(1)
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")
    layers = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 128))
    model = DistributedDataParallel(layers.to(device), device_ids=[device])
    # To log its timings, DDP waits for the GPU in its first ten steps, and then now and again.
    model._set_ddp_runtime_logging_sample_rate(10**9)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(32, 128, device=device)
    for _ in range(12):
        train_step(model, optimizer, batch, args.wait)
    dist.barrier()
    print(f"ready {os.getpid()}\n", end="", flush=True)

    counter = os.open("steps", os.O_WRONLY | os.O_CREAT)
    for step in range(10**9):
        if dist.get_rank() == 1:
            fault = Path("fault").read_text() if os.path.exists("fault") else ""
        train_step(model, optimizer, batch, args.wait)
        if dist.get_rank() == 0:
            os.pwrite(counter, b"%12d" % step, 0)


if __name__ == "__main__":
    main()
