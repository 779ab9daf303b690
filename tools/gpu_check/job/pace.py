"""Times the job's steps from within."""

import statistics
import time
from collections.abc import Callable

from gpu_check.job import launches, training

ROUNDS = 100


def step_times(step: Callable[[], None], seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (began := time.perf_counter()) < deadline or not times:
        step()
        times.append(time.perf_counter() - began)
    return times


def measure(seconds: float) -> dict[str, float]:
    """Means, since a median would hide the sampler's pauses and CUPTI's flushes."""
    launches.alternate(1)
    small = step_times(lambda: launches.alternate(ROUNDS), seconds)
    large = step_times(lambda: training.train(5), seconds)
    return {
        "launch": statistics.mean(small) / (3 * ROUNDS) * 1e6,
        "training step": statistics.mean(large) / 5 * 1e6,
        "sines": 1 + len(small) * ROUNDS,
    }
