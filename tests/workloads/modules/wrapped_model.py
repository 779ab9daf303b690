"""Trains one model in one of PyTorch's wrappers. blocks.1 is much wider than its siblings. Usage: WRAPPER [WIDTH]"""

import sys
import warnings

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

warnings.simplefilter("ignore")
torch.set_num_threads(1)
wrapper = sys.argv[1]


class Block(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.up, self.down = nn.Linear(128, hidden), nn.Linear(hidden, 128)

    def forward(self, x):
        return x + self.down(self.up(x).relu())


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block(hidden) for hidden in (256, int((sys.argv + [2048])[2]), 256))

    def forward(self, x):
        for block in self.blocks:
            if wrapper in ("checkpoint", "reentrant"):
                x = checkpoint(block, x, use_reentrant=wrapper == "reentrant")
            else:
                x = block(x)
        return x


def wrap(model):
    if wrapper in ("ddp", "fsdp", "fully_shard"):
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    if wrapper == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    if wrapper == "fsdp":
        from torch.distributed.fsdp import FullyShardedDataParallel, wrap

        policy = wrap.ModuleWrapPolicy({Block})
        return FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=torch.device("cpu"))
    if wrapper == "fully_shard":
        from torch.distributed.fsdp import fully_shard

        for module in (*model.blocks, model):
            fully_shard(module, mesh=dist.init_device_mesh("cpu", (1,)))
    for index, block in enumerate(model.blocks):
        if wrapper == "checkpoint_wrapper":
            from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

            model.blocks[index] = checkpoint_wrapper(block)
        if wrapper == "compiled_blocks":
            model.blocks[index] = torch.compile(block, backend="aot_eager")
    return torch.compile(model, backend="aot_eager") if wrapper == "compiled" else model


def train():
    model, x = wrap(Net()), torch.randn(512, 128, requires_grad=True)
    for step in range(10**9):
        nn.MSELoss()(model(x), x).backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 1e-6 * parameter.grad
                parameter.grad = None
        if step == 2:
            print("ready", flush=True)


train()
