"""Eight ranks, in groups for tensor and data parallelism, and with --pipeline in two stages.

The word in a file named `fault` plants a cause in rank 5: `late` sleeps on the line marked LATE.
"""

import argparse
import os
import time

import forked_ranks
import torch
import torch.distributed as dist

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--pipeline", action="store_true")
parser.add_argument("--rank-5", nargs="*", default=[], metavar="NAME=VALUE", help="its own variables")
args = parser.parse_args()
rank, device, announce = forked_ranks.start(8, lambda rank: dict(v.split("=") for v in args.rank_5 if rank == 5))


def own_group(description, groups):
    made = [dist.new_group(list(ranks), group_desc=description) for ranks in groups]
    return next(group for group, ranks in zip(made, groups) if rank in ranks)


stage = 4 if args.pipeline else 8
tensor_group = own_group("tensor", [range(first, first + 2) for first in range(0, 8, 2)])
data_group = own_group("data", [range(at + odd, at + stage, 2) for at in range(0, 8, stage) for odd in (0, 1)])
activations, gradients = torch.zeros(1 << 18, device=device), torch.zeros(1 << 16, device=device)
small = torch.zeros(8, device=device)


def step():
    if args.pipeline:
        exchanges = [dist.P2POp(call, small, rank ^ 4) for call in (dist.isend, dist.irecv)]
        for work in dist.batch_isend_irecv(exchanges):
            work.wait()
    if rank == 5 and os.path.exists("fault"):
        time.sleep(0.1)  # LATE
    # The stages differ by design.
    for _ in range(8 if rank < stage else 4):
        small.add_(1)  # COMPUTE
    dist.all_reduce(activations, group=tensor_group)  # TENSOR
    small.add_(1)
    dist.all_reduce(gradients, group=data_group)  # DATA
    small[0].item()


dist.barrier()
step()
announce()
while True:
    step()
