"""What the pool `host` costs jobs that do little but allocate, beside memray."""

import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_costs import window
from overhead import TORCH
from profilers import CACHE, ROOT, WORKLOADS

JOBS = {
    "objects": "Python objects",
    "small_arrays": "small NumPy arrays",
    "large_arrays": "NumPy arrays of 512 KiB",
    "native": "C++ strings and maps",
}
ROUNDS = 15
REPEATS = 4


class AllocatingJob:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.pid, self.input, self.output = process.pid, process.stdin, process.stdout
        self.output.readline()

    def seconds(self, name: str) -> list[float]:
        print(f"{name}\n" * REPEATS, end="", file=self.input, flush=True)
        return [float(self.output.readline()) for _ in range(REPEATS)]


@contextmanager
def allocating_job(*prefix: str | Path) -> Iterator[AllocatingJob]:
    command = [TORCH, *prefix, WORKLOADS / "bench/host_allocations.py", ROOT / "build/tests/programs/liballocations.so"]
    (peers,) = CACHE.glob("peers/lib/python3*/site-packages")
    environment = {**os.environ, "PYTHONPATH": str(peers), "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            yield AllocatingJob(process)
        finally:
            process.kill()


def percent(times: list[float], plain: list[float]) -> float:
    """Compares lower quartiles, since whatever else the machine does only adds time."""
    return 100 * (statistics.quantiles(times)[0] / statistics.quantiles(plain)[0] - 1)


def slowdowns() -> Iterator[tuple[str, float, float]]:
    """For each job, the percent of time that gpuprof adds, and that memray does when it too sees Python's objects."""
    plain: defaultdict[str, list[float]] = defaultdict(list)
    ours: defaultdict[str, list[float]] = defaultdict(list)
    with allocating_job() as job:
        for _ in range(ROUNDS):
            for name in JOBS:
                plain[name] += job.seconds(name)
                quality: dict[str, int] = {}
                with window(job, quality, "--inject", "--memory"):
                    ours[name] += job.seconds(name)
                assert quality["dropped_events"] == 0, "dropping events would flatter the figure"
    with tempfile.TemporaryDirectory() as folder:
        memray = "-m", "memray", "run", "--quiet", "--aggregate", "--trace-python-allocators", "-o", f"{folder}/out"
        with allocating_job(*memray) as rival:
            theirs = {name: rival.seconds(name) + rival.seconds(name) for name in JOBS}
    for name, what in JOBS.items():
        yield what, percent(ours[name], plain[name]), percent(theirs[name], plain[name])
