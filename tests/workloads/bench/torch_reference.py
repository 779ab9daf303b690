"""Prints each operator's share of self CPU time in train_transformer.py, by torch.profiler."""

import json

import torch
from train_transformer import build, train_step

torch.set_num_threads(1)
torch.manual_seed(0)
model, optimizer = build("cpu")
for _ in range(10):
    train_step(model, optimizer, "cpu")
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
    for _ in range(30):
        train_step(model, optimizer, "cpu")
times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
print(json.dumps({name: time / sum(times.values()) for name, time in times.items()}))
