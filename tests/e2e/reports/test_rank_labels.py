"""Ranks under launchers that set no RANK."""

import os

import interpreters
import pytest
from support import DEBIAN, SLEEPER, dump, wait_until

LIGHTNING = {"LOCAL_RANK": "2", "NODE_RANK": "0", "WORLD_SIZE": "8"}


def ranks_below(pid):
    return sorted(p["rank"] for p in dump(pid, "--no-native")["processes"] if p["rank"] is not None)


@pytest.mark.parametrize(
    "variables, ranks",
    [
        (LIGHTNING, [2]),
        (LIGHTNING | {"SLURM_PROCID": "0", "SLURM_NTASKS": "1"}, [2]),
        (LIGHTNING | {"NODE_RANK": "1", "SLURM_NNODES": "2"}, [6]),
        (LIGHTNING | {"NODE_RANK": "1"}, []),
        (LIGHTNING | {"SLURM_PROCID": "6", "SLURM_NTASKS": "8"}, [6]),
        (LIGHTNING | {"RANK": "5"}, [5]),
    ],
)
def test_by_variables(processes, variables, ranks):
    assert ranks_below(processes.python(DEBIAN, SLEEPER, env=os.environ | variables).pid) == ranks


def test_by_an_argument_named_rank(processes, python):
    source = """
        import multiprocessing, time
        def work(rank): time.sleep(1000)
        for rank in range(3): multiprocessing.get_context("fork").Process(target=work, kwargs={"rank": rank}).start()
        print("ready", flush=True)
    """
    pid = processes.python(python, source).pid
    assert wait_until(lambda: len(found := ranks_below(pid)) == 3 and found) == [0, 1, 2]


SPAWNER = """
    import os, sys, time, torch, torch.distributed as dist
    def work(index, ready, joins):
        # As on a second host, the rank is not the index.
        if joins: dist.init_process_group("gloo", init_method="file://" + sys.argv[1], rank=1 - index, world_size=2)
        ready.put((index, os.getpid())); time.sleep(1000)
    if __name__ == "__main__":
        ready = torch.multiprocessing.get_context("spawn").Queue()
        workers = torch.multiprocessing.spawn(work, (ready, sys.argv[2] == "True"), nprocs=2, join=False)
        pids = dict(ready.get() for _ in range(2))
        print("ready", flush=True); print(pids[0], pids[1], flush=True); time.sleep(1000)
"""


@pytest.mark.parametrize("torch, joins", [("torch", True), ("torch", False), ("torch-2.1", False)])
def test_under_mp_spawn_in_one_slurm_task(processes, folder, torch, joins):
    variables = os.environ | {"SLURM_PROCID": "0", "GLOO_SOCKET_IFNAME": "lo"}
    parent = processes.python(interpreters.find(torch), SPAWNER, folder / "store", joins, env=variables)
    by_index = map(int, parent.stdout.readline().split())
    ranks = {p["pid"]: p["rank"] for p in dump(parent.pid, "--no-native")["processes"]}
    assert [ranks[pid] for pid in by_index] == ([1, 0] if joins else [0, 1])
