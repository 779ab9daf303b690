"""Measures of a sampler's speed and truth. docs/performance.md describes each."""

import re
from collections.abc import Callable, Sequence

from profilers import Observation

FULL_SPEED = 1_000_000

# Profiles a workload for so many seconds at a rate, with or without native frames.
Run = Callable[[Sequence[str], int, int, bool], Observation]


def count(observation: Observation, word: str) -> int:
    return sum(n for stack, n in observation.stacks if re.search(rf"\b{word}\b", stack))


def total(observation: Observation) -> int:
    return sum(n for _, n in observation.stacks)


def throughput(run: Run, workload: Sequence[str], native: bool) -> float:
    """Start-up is removed by subtracting a short run from a long one."""
    short, long = run(workload, 1, FULL_SPEED, native), run(workload, 3, FULL_SPEED, native)
    return (count(long, "spin") - count(short, "spin")) / (long.cpu_seconds - short.cpu_seconds)


def rate(run: Run) -> float:
    return throughput(run, ["deep_threads.py"], native=False)


def rate32(run: Run) -> float:
    return throughput(run, ["deep_threads.py", "--idle-threads", "32"], native=False)


def native(run: Run) -> float:
    return throughput(run, ["deep_threads.py"], native=True)


def stall(run: Run) -> float:
    """With N samples taken, the median of the program's N longest standstills: an upper bound."""
    observation = run(["deep_threads.py"], 3, 100, True)
    longest, middle = observation.report["longest_stalls_s"], count(observation, "spin") // 2
    return 1e6 * float(longest[middle]) if middle < len(longest) else 0


def is_torn(stack: str) -> bool:
    links = re.findall(r"\b([ab])([1-8])\b", stack)
    if links and (links != [(links[0][0], str(n + 1)) for n in range(len(links))] or "churn" not in stack):
        return True
    return "<module>" not in stack or ("steady" in stack and "churn" in stack)


def torn(run: Run, native: bool = False) -> float:
    observation = run(["two_chains.py"], 4, 1000, native)
    return 100 * sum(n for stack, n in observation.stacks if is_torn(stack)) / total(observation)


def whole(run: Run, native: bool = False) -> float:
    observation = run(["two_chains.py"], 4, 1000, native)
    return 100 - 100 * count(observation, "unsettled") / total(observation)


def bias(run: Run, native: bool = False) -> float:
    errors = []
    for slice_us in ("13700", "20"):
        observation = run(["two_chains.py", "--slice-us", slice_us], 4, 3000, native)
        steady, churn = count(observation, "steady"), count(observation, "churn")
        errors.append(100 * abs(steady / (steady + churn) - float(observation.report["steady_share"])))
    return max(errors)


def native_torn(run: Run) -> float:
    return torn(run, native=True)


def native_whole(run: Run) -> float:
    return whole(run, native=True)


def native_bias(run: Run) -> float:
    return bias(run, native=True)


def stops(run: Run) -> float:
    return float(run(["two_chains.py"], 4, 1000, True).quality["stops"])
