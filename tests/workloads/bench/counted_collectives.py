"""Eight ranks that call 1,000 collectives each once a file named `go` appears. Rank 5 comes late to half of them."""

import time
from pathlib import Path

import forked_ranks
import torch
import torch.distributed as dist

rank, device, announce = forked_ranks.start(8)
pair = [dist.new_group([first, first + 1], group_desc="tensor") for first in range(0, 8, 2)][rank // 2]
tensor = torch.zeros(1024, device=device)


def steps(count):
    for _ in range(count):
        if rank == 5:
            time.sleep(0.002)
        dist.all_reduce(tensor, group=pair)
        dist.all_reduce(tensor)
    torch.cuda.synchronize()


steps(1)
announce()
while not Path("go").exists():
    time.sleep(0.01)
steps(500)
Path(f"done{rank}").touch()
time.sleep(3600)
