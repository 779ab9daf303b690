"""Three ranks, of which rank 1 goes wrong in the way that the argument names, at the line with that mark.

If a file named `dump` appears, each rank writes its flight recorder to dumps/, for torchfrtrace.
"""

import os
import sys
import threading
import time
from pathlib import Path

import forked_ranks
import torch
import torch.distributed as dist

fault = sys.argv[1]
rank, device, announce = forked_ranks.start(3)
other_group = dist.new_group([0, 1, 2])
never = threading.Event()


def dump_when_asked():
    while not Path("dump").exists():
        time.sleep(0.2)
    c10d = torch._C._distributed_c10d
    dumps = [c10d._dump_fr_trace(), c10d._dump_nccl_trace()]
    if torch.__version__ >= "2.15":
        dumps += [c10d._dump_fr_trace(backend=name) for name in ("nccl", "nccl2")]
    Path(f"part{rank}").write_bytes(max(dumps, key=len))
    Path(f"part{rank}").rename(f"dumps/trace_{rank}")


def step(wrong):
    loss = torch.zeros(8 if wrong == "size" else 4, dtype=torch.int32 if wrong == "dtype" else None, device=device)
    if wrong == "missing":
        never.wait(3600)  # MISSING
    if wrong == "crash":
        threading.Thread(target=never.wait, name="logger").start()
        raise KeyError("no such <column>")  # CRASH
    if wrong == "exit":
        while not Path("exit").exists():
            time.sleep(0.01)
        os._exit(1)
    if wrong == "order":
        dist.reduce(loss, 0)  # ORDER
    if wrong == "groups":
        dist.all_reduce(loss, group=other_group)  # GROUPS
    dist.all_reduce(loss)  # USUAL
    if wrong != "groups":
        dist.all_reduce(loss, group=other_group)
    loss[0].item()


threading.Thread(target=dump_when_asked, daemon=True).start()
for number in range(5 if fault == "uneven" and rank == 1 else 6):  # LOOP
    if number == 4:
        announce()
    step(fault if rank == 1 and number == 5 else "")
dist.barrier()  # UNEVEN
