"""What a capture at the defaults costs a job, and what it costs itself."""

import bisect
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from profilers import CACHE, GPUPROF, WORKLOADS, start

TORCH = CACHE / "torch/bin/python"
TRAINING = ["train_transformer.py", "--seconds", "600"]


@contextmanager
def job(python: Path, workload: Sequence[str]) -> Iterator[tuple[subprocess.Popen[str], Path]]:
    """A running workload, and a path for its capture."""
    with tempfile.TemporaryDirectory() as folder, start(python, workload) as target:
        try:
            yield target, Path(folder, "capture.gpuprof")
        finally:
            target.kill()


def capture(pid: int, file: Path, seconds: float) -> float:
    """Returns its peak megabytes, by way of time(1): our own child would inherit our peak."""
    command = [GPUPROF, "capture", "--no-daemon", "--pid", pid, "-d", seconds, "-o", file]
    timed = subprocess.run(["time", "-f", "%M", *map(str, command)], capture_output=True, text=True, check=True)
    return int(timed.stderr.split()[-1]) / 1024


def report(file: Path, *flags: str) -> Any:
    return json.loads(subprocess.check_output([GPUPROF, "report", file, "--json", *flags]))


def slowdown(python: Path, workload: Sequence[str]) -> tuple[float, float]:
    """Percent by which steps slow down, and ticks a second.

    A machine's speed drifts by more than the effect, so one process alternates between
    windows with and without a capture. Each capture's start-up falls within its window.
    """
    pairs, seconds = 20, 5.0
    edges = []
    with job(python, ["bench/timed_steps.py", *workload]) as (target, file):
        for _ in range(pairs):
            edges.append(time.monotonic())
            time.sleep(seconds / 2)
            edges.append(time.monotonic())
            capture(target.pid, file.with_suffix(f".{len(edges)}"), seconds)
        edges.append(time.monotonic())
        time.sleep(seconds / 2)
        edges.append(time.monotonic())
        target.terminate()
        ends: list[float] = json.loads(target.communicate()[0])
        ticks = [report(path)["quality"]["ticks"] / seconds for path in file.parent.iterdir()]

    def step_time(window: int) -> float:
        first, last = bisect.bisect(ends, edges[window]), bisect.bisect(ends, edges[window + 1]) - 1
        return (ends[last] - ends[first]) / (last - first)

    ratios = [2 * step_time(w) / (step_time(w - 1) + step_time(w + 1)) for w in range(1, 2 * pairs, 2)]
    return 100 * (statistics.median(ratios) - 1), statistics.mean(ticks)


def footprint() -> tuple[float, float, float]:
    """Peak megabytes for 5 s and for 50 s, and seconds from the window's end to the summary."""
    with job(TORCH, TRAINING) as (target, file):
        began = time.monotonic()
        short = capture(target.pid, file, 5)
        wait = time.monotonic() - began - 5
        return short, capture(target.pid, file, 50), wait


def operators() -> tuple[float, float]:
    """The worst error, in points, of the five largest operators; and percent of stacks rooted."""
    printed = subprocess.check_output([TORCH, WORKLOADS / "bench/torch_reference.py"], stderr=subprocess.DEVNULL)
    reference: dict[str, float] = json.loads(printed)
    with job(TORCH, TRAINING) as (target, file):
        capture(target.pid, file, 20)
        ours = report(file, "--by", "op", "--thread", "main")
    shares = {row["name"]: row["self"] / ours["total"] for row in ours["rows"]}
    largest = sorted(reference, key=lambda name: -reference[name])[:5]
    error = max(abs(shares.get(name, 0) - reference[name]) for name in largest)
    return 100 * error, 100 * ours["quality"]["native_rooted"] / ours["quality"]["samples"]
