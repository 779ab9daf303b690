"""Starts the ranks of a job as forks, so that PyTorch is imported only once.

The backend is NCCL on the stand-in for CUDA, and otherwise Gloo.
"""

import os
import sys

import torch
import torch.distributed as dist

ON_GPU = "libcuda" in os.environ.get("LD_PRELOAD", "")


def start(count, variables=lambda rank: {}):
    """Returns in each rank, with its number and device. The parent prints "ready" and their pids once each has called
    the third result."""
    readiness, announce = os.pipe()
    store, pids = os.path.abspath(f"store-{os.getpid()}"), []
    for rank in range(count):
        pids.append(os.fork())
        if pids[-1] == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE=str(count), GLOO_SOCKET_IFNAME="lo", **variables(rank))
            torch.set_num_threads(1)
            device = torch.device("cuda", rank) if ON_GPU else torch.device("cpu")
            if ON_GPU:
                torch.cuda.set_device(device)
            dist.init_process_group("nccl" if ON_GPU else "gloo", f"file://{store}", world_size=count, rank=rank)
            return rank, device, lambda: (os.write(announce, b"."), os.close(announce))
    os.close(announce)
    with open(readiness) as pipe:
        print("ready" if len(pipe.read()) == count else "failed", ",".join(map(str, pids)), flush=True)
    for _ in pids:
        if status := os.wait()[1]:
            print(f"a rank ended with the wait status {status}", file=sys.stderr)
    sys.exit()
