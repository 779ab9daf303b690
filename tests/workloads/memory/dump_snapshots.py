"""Dumps PyTorch's memory snapshots of jobs with known faults, and in truth.json what torch.cuda said of each.

It needs two GPUs of 512 MiB.
"""

import contextlib
import json
import time
from pathlib import Path

import torch

MIB = 1 << 20
truth = {}


def empty(size, device=0):
    return torch.empty(size, dtype=torch.uint8, device=device)


def dump(job, name=None, **history):
    name = name or job.__name__
    torch.cuda.memory._record_memory_history(None)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.memory._record_memory_history(**{"stacks": "python", **history})
    kept = job()
    torch.cuda.memory._dump_snapshot(f"{name}.pickle")
    ends = [[torch.cuda.memory_allocated(device), torch.cuda.memory_reserved(device)] for device in (0, 1)]
    truth[name] = {"ends": ends, "peak": torch.cuda.max_memory_allocated()}
    del kept


def spike():
    torch.empty(200 * MIB, dtype=torch.uint8, device=0)  # PEAK


def leak(pause=0.06):
    kept = []
    for _ in range(24):
        kept.append(torch.empty(2 * MIB, dtype=torch.uint8, device=0))  # LEAK
        spike()
        time.sleep(pause)
    return kept


def healthy():
    model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(8))).cuda()
    for _ in range(24):
        model(torch.ones(16, 64, device=0)).sum().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= parameter.grad
        model.zero_grad()
        time.sleep(0.05)
    return model


def too_large():
    kept = torch.empty(300 * MIB, dtype=torch.uint8, device=0)  # HOLDER
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        torch.empty(400 * MIB, dtype=torch.uint8, device=0)  # TOO LARGE
    return kept


def fragmented():
    kept = [empty(4 * MIB) for _ in range(100)][::5]
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        torch.empty(200 * MIB, dtype=torch.uint8, device=0)
    return kept


def native():
    return torch.empty(4 * MIB, dtype=torch.uint8, device=0)  # NATIVE


old = [empty(3000, device) for device in (0, 1)]
dump(list, "plain", enabled=None)
dump(lambda: leak(0), "state", enabled="state")
dump(leak)
dump(lambda: leak(0), "wrapped", max_entries=20)
dump(too_large, "oom")
dump(fragmented)
dump(native, stacks="all")
dump(healthy)
Path("truth.json").write_text(json.dumps(truth))
