"""Trains a model of Hugging Face under torch.profiler, between two lines of input. Usage: gpt2|resnet

It then prints each module's forward and backward time in microseconds, by torch.profiler's own events.
"""

import collections
import json
import sys

import torch
import transformers

torch.set_num_threads(1)
if sys.argv[1] == "gpt2":
    config = transformers.GPT2Config(n_layer=3, n_embd=256, n_head=4, vocab_size=4096, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config)
    tokens = torch.randint(4096, (2, 128))
    batch = {"input_ids": tokens, "labels": tokens}
else:
    config = transformers.ResNetConfig(depths=[2, 2, 2, 2], hidden_sizes=[32, 64, 128, 256], layer_type="basic")
    model = transformers.ResNetForImageClassification(config)
    batch = {"pixel_values": torch.randn(4, 3, 96, 96), "labels": torch.randint(2, (4,))}


def mark(name, module):
    ranges = []
    module.register_forward_pre_hook(lambda *_: ranges.append(torch.profiler.record_function(name).__enter__()))
    module.register_forward_hook(lambda *_: ranges.pop().__exit__(None, None, None))


def modules_around(event):
    while event:
        if event.name.startswith("module "):
            yield event.name.removeprefix("module ")
        event = event.cpu_parent


def account(events):
    times = collections.defaultdict(collections.Counter)
    forward_operators = {}
    for event in sorted(events, key=lambda event: event.time_range.start):
        if event.name.startswith("module "):
            times[event.name.removeprefix("module ")]["forward"] += event.cpu_time_total
        elif event.name.startswith("autograd::engine::evaluate_function"):
            for name in modules_around(forward_operators.get(event.sequence_nr)):
                times[name]["backward"] += event.cpu_time_total
        elif event.sequence_nr >= 0 and not event.fwd_thread:
            # Of those that share a number, the last has made the node.
            forward_operators[event.sequence_nr] = event
    return times


for name, module in model.named_modules():
    mark(f"module {name or type(model).__name__}", module)
model(**batch).loss.backward()
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
    print("ready", flush=True)
    input()
    for _ in range(50):
        model(**batch).loss.backward()
        model.zero_grad()
    print("done", flush=True)
    input()
print(json.dumps(account(profile.events())), flush=True)
