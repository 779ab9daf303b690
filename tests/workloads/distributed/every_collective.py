"""Two ranks that call each kind of collective once a file named `go` appears.

Each writes its own count of the calls and their inputs' bytes to tally-RANK.json.
"""

import collections
import json
import sys
import time
from pathlib import Path

import forked_ranks
import torch
import torch.distributed as dist

rank, device, announce = forked_ranks.start(2)
tally = collections.defaultdict(lambda: [0, 0])
pair = dist.new_group([0, 1])


def tensor(size, dtype=torch.float32):
    return torch.zeros(size, dtype=dtype, device=device)


def counted(name, *inputs):
    tally[name][0] += 1
    tally[name][1] += sum(each.numel() * each.element_size() for each in inputs)
    return inputs[0] if len(inputs) == 1 else list(inputs)


def call_all():
    dist.all_reduce(counted("all_reduce", tensor((3, 5, 7), torch.float16)))  # ALL REDUCE
    dist.all_reduce(counted("all_reduce", tensor(11, torch.int64)), group=pair, async_op=True).wait()
    dist.broadcast(counted("broadcast", tensor(1000)), 1)
    dist.reduce(counted("reduce", tensor(13)), 0)
    dist.all_gather([tensor(17), tensor(17)], counted("all_gather", tensor(17)))
    dist.all_to_all_single(tensor(46), counted("all_to_all", tensor(46)))
    (dist.send if rank else dist.recv)(counted("send" if rank else "recv", tensor(29, torch.uint8)), 1 - rank)
    halves = [
        dist.P2POp(dist.isend, counted("send", tensor(31)), 1 - rank),
        dist.P2POp(dist.irecv, counted("recv", tensor(31)), 1 - rank),
    ]
    for work in dist.batch_isend_irecv(halves):
        work.wait()
    if torch.__version__ >= "2.2":
        dist.all_gather_into_tensor(tensor(38), counted("all_gather", tensor(19)))
        dist.reduce_scatter_tensor(tensor(37), counted("reduce_scatter", tensor(74)))
    if forked_ranks.ON_GPU:
        dist.reduce_scatter(tensor(41), counted("reduce_scatter", tensor(41), tensor(41)))
    try:
        # The output is too small.
        if forked_ranks.ON_GPU:
            dist.all_gather_into_tensor(tensor(3), counted("all_gather", tensor(3)))
        else:
            dist.all_gather([tensor(3)], counted("all_gather", tensor(3)))
        sys.exit("that should have failed")
    except (RuntimeError, ValueError):
        pass
    counted("barrier")
    dist.barrier()


call_all()
announce()
while not Path("go").exists():
    time.sleep(0.01)
if Path("go").read_text() == "trace":
    with torch.profiler.profile(record_shapes=True) as profiler:
        tally.clear()
        call_all()
    profiler.export_chrome_trace(f"trace-{rank}.json")
else:
    tally.clear()
    for _ in range(3):
        call_all()
Path(f"part-{rank}").write_text(json.dumps(tally))
Path(f"part-{rank}").rename(f"tally-{rank}.json")
time.sleep(3600)
