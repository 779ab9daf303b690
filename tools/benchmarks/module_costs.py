"""What the names of modules cost the sampler. docs/performance.md describes the measure."""

import statistics
from functools import partial

import sampling
from profilers import CACHE, observe

ROUNDS = 3


def share_of_rate(native: bool) -> float:
    """The samples for each second of CPU with names, in percent of those of the same job without."""
    run = partial(observe, CACHE / "torch/bin/python", "gpuprof")
    shares = []
    for _ in range(ROUNDS):
        named = sampling.throughput(run, ["bench/module_calls.py"], native)
        shares.append(100 * named / sampling.throughput(run, ["bench/module_calls.py", "--disguise"], native))
    return statistics.median(shares)
