"""The steps of train_transformer.py, with or without torch.profiler, for fake_launcher.py to import."""

import functools

import torch
from train_transformer import build, train_step


@functools.lru_cache(None)
def warm_step(device):
    torch.set_num_threads(1)
    step = functools.partial(train_step, *build(device), device)
    step()
    return step


def run(device, steps):
    step = warm_step(device)
    for _ in range(steps):
        step()


def trace(device, steps, file):
    warm_step(device)
    with torch.profiler.profile(with_stack=True) as profile:
        run(device, steps)
    profile.export_chrome_trace(file)
