"""A training loop whose steps take 100 ms, and in which something goes wrong after --after seconds.

The model is small, and a sleep stands for the GPU, so the pace does not depend on how much of a core the job gets.
With RANK and WORLD_SIZE it is one rank of a job, of which only rank 1 has the trouble.

Planted causes, by --trouble:
    stall   one sleep of 15 s, on the line marked STALL
    hang    a lock that is never released (HANG)
    slow    30 ms more in each step (SLOW)
    leak    10 MB more a second
    raise   an exception (RAISE)
    breaks  none: a checkpoint and an evaluation of 7 s each, and 7 s of other work after the last step
"""

import argparse
import atexit
import os
import threading
import time

import torch
import torch.distributed as dist
from torch import nn

STEP = 0.1
OPTIMIZERS = {
    "adamw": torch.optim.AdamW,
    "fused": lambda weights: torch.optim.AdamW(weights, fused=True),
    "sgd": lambda weights: torch.optim.SGD(weights, lr=1e-3, momentum=0.9),
    "decaying": lambda weights: DecayingSgd(weights, {}),
}


class DecayingSgd(torch.optim.Optimizer):
    """It counts nothing, and changes each weight twice in a step."""

    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight.mul_(0.999).sub_(weight.grad, alpha=1e-3)


class SlowDisk:
    def write(self, data):
        time.sleep(max(0, self.done - time.monotonic()))

    def flush(self):
        pass


def fetch_shard():
    time.sleep(15)  # STALL


def take_lock_twice():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()  # HANG


def augment():
    time.sleep(0.3 * STEP)  # SLOW


def evaluate(model):
    end = time.monotonic() + 1
    with torch.no_grad():
        while time.monotonic() < end:
            model(torch.randn(512, 128))
    time.sleep(6)


def take_breaks(model):
    disk = SlowDisk()
    disk.done = time.monotonic() + 7
    torch.save(model.state_dict(), disk)
    yield
    evaluate(model)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trouble", choices=["none", "stall", "hang", "slow", "leak", "raise", "breaks"])
    parser.add_argument("--after", type=float, default=8)
    parser.add_argument("--seconds", type=float, default=1000)
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="adamw")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 128))
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    trouble = args.trouble if os.environ.get("RANK", "1") == "1" else "none"
    optimizer = OPTIMIZERS[args.optimizer](model.parameters())
    print("ready", os.getpid(), flush=True)

    steps, start, kept, breaks = 0, time.monotonic(), [], take_breaks(model)
    while (began := time.monotonic()) - start < args.seconds:
        optimizer.zero_grad()
        model(torch.randn(64, 128)).square().mean().backward()
        optimizer.step()
        time.sleep(max(0, began + STEP - time.monotonic()))
        steps += 1
        since = steps - round(args.after / STEP)
        if since == 0 and trouble != "none":
            print("trouble", time.time(), flush=True)
        if trouble == "stall" and since == 0:
            fetch_shard()
        elif trouble == "hang" and since == 0:
            take_lock_twice()
        elif trouble == "slow" and since >= 0:
            augment()
        elif trouble == "leak" and since >= 0:
            kept.append(b"x" * 1_000_000)
        elif trouble == "raise" and since == 0:
            # As a job that flushes its logs or ends its workers.
            atexit.register(time.sleep, 0.5)
            raise ValueError("loss is nan")  # RAISE
        elif trouble == "breaks" and since in (0, 50):
            next(breaks, None)
    if trouble == "breaks":
        time.sleep(7)


if __name__ == "__main__":
    main()
