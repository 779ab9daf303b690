"""Trains a small model with AdamW until it is ended. Its first line has what PyTorch says the job's tensors hold."""

import argparse
import json
import os
from collections import Counter, defaultdict

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(1001, 96)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(96, width), nn.ReLU(), nn.Linear(width, 96)) for width in (50, 3001, 70)
        )
        self.frozen = nn.Linear(96, 96).requires_grad_(False)
        self.head = nn.Linear(96, 1001, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("scale", torch.ones(96))

    def forward(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(self.frozen(x) * self.scale)


def wrapped(model, how, device):
    if how == "plain":
        return model
    torch.distributed.init_process_group(
        "gloo" if device == "cpu" else "nccl",
        init_method=f"file://{os.path.abspath('rendezvous')}",
        rank=int(os.environ.get("RANK", 0)),
        world_size=int(os.environ.get("WORLD_SIZE", 1)),
    )
    if how == "ddp":
        return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    from torch.distributed import fsdp

    if how == "fsdp1":
        return fsdp.FullyShardedDataParallel(
            model, use_orig_params=True, device_id=torch.empty(0, device=device).device
        )
    for block in model.blocks:
        fsdp.fully_shard(block)
    return fsdp.fully_shard(model)


def held(model, optimizer):
    """The bytes of distinct storages by pool and role, and of each module's own tensors by name and role."""
    totals, modules, seen = defaultdict(Counter), defaultdict(Counter), set()

    def add(name, role, tensor):
        tensor = getattr(tensor, "_local_tensor", tensor)
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in seen:
            seen.add(storage.data_ptr())
            totals[tensor.device.type][role] += storage.nbytes()
        modules[f"{tensor.device.type} {name.rpartition('.')[0]}"][role] += tensor.numel() * tensor.element_size()

    for name, parameter in model.named_parameters():
        add(name, "parameters", parameter)
        if parameter.grad is not None:
            add(name, "gradients", parameter.grad)
        for value in optimizer.state.get(parameter, {}).values():
            add(name, "optimizer_state", value)
    for name, buffer in model.named_buffers():
        add(name, "buffers", buffer)
    return {"totals": totals, "modules": modules}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("--wrap", choices=["plain", "ddp", "fsdp1", "fsdp2"], default="plain")
    parser.add_argument("--keep-gradients", action="store_true", help="zero them, and do not free them")
    parser.add_argument("--steps", type=int, default=1 << 60)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    net = Net().to(flags.device)
    model = wrapped(net, flags.wrap, flags.device)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.arange(64, device=flags.device)
    for step in range(flags.steps):
        model(tokens).sum().backward()
        optimizer.step()
        # DDP rebuilds its buckets after the first step.
        if step == 3:
            print("ready", json.dumps(held(net, optimizer)), flush=True)
        optimizer.zero_grad(set_to_none=not flags.keep_gradients)


if __name__ == "__main__":
    main()
