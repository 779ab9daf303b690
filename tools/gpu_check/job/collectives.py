"""One rank of a group of NCCL's."""

import os

import torch  # type: ignore[import-not-found]
import torch.distributed as dist  # type: ignore[import-not-found]


def join(store: str, rank: int, size: int) -> None:
    """The others must be joining at the same time."""
    os.environ["RANK"] = str(rank)
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", f"file://{store}", world_size=size, rank=rank)
    reduce(1, 1)


def reduce(calls: int, elements: int) -> None:
    tensor = torch.zeros(elements, device="cuda")
    for _ in range(calls):
        dist.all_reduce(tensor)  # ALL REDUCE
    torch.cuda.synchronize()


def gather(elements: int) -> None:
    own = torch.zeros(elements, dtype=torch.float16, device="cuda")
    dist.all_gather_into_tensor(own.new_empty(elements * dist.get_world_size()), own)
    torch.cuda.synchronize()


def disagree(is_odd: bool) -> None:
    """It returns at once, and the GPU then waits for ever."""
    tensor = torch.zeros(1 << 20, device="cuda")
    if is_odd:
        dist.reduce(tensor, 0, async_op=True)  # ODD CALL
    else:
        dist.all_reduce(tensor, async_op=True)
