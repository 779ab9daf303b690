"""What a capture at the defaults costs a job, and what it costs itself."""

import bisect
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cgroup import Cgroup
from profilers import CACHE, GPUPROF, WORKLOADS, report_of, start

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


def capture(pid: int, file: Path, seconds: float, *flags: str) -> tuple[float, float]:
    """Returns its peak megabytes and CPU-seconds, by way of time(1): our own child would inherit our peak."""
    command = [GPUPROF, "capture", "--no-daemon", "--pid", pid, "-d", seconds, "-o", file, *flags]
    timed = subprocess.run(["time", "-f", "%M %U %S", *map(str, command)], capture_output=True, text=True, check=True)
    kilobytes, user, system = map(float, timed.stderr.split()[-3:])
    return kilobytes / 1024, user + system


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


@dataclass
class Slowdown:
    by_steps: float  # In percent, as the next two are.
    off_cpu: float  # Beyond the time that the job is off its CPU anyway.
    paused: float
    rate_hz: float

    def by_time_taken(self, interrupt_us: float) -> float:
        """The BPF program's clock misses the way in and out. So a whole standstill is added for each."""
        return self.off_cpu + self.paused + 100 * self.rate_hz * interrupt_us / 1e6


def slowdown(python: Path, workload: Sequence[str], is_full: bool = False) -> Slowdown:
    """A machine's speed drifts by more than the effect, so one process alternates between
    windows with and without a capture. Each capture's start-up falls within its window.
    """
    pairs, seconds = 20, 5.0
    edges, running = [], []
    others = len(os.sched_getaffinity(0)) - 1 if is_full else 0
    with job(python, ["bench/timed_steps.py", *workload]) as (target, file), busy_cores(others):

        def mark() -> None:
            edges.append(time.monotonic())
            running.append(int(Path(f"/proc/{target.pid}/schedstat").read_text().split()[0]) / 1e9)

        for _ in range(pairs):
            mark()
            time.sleep(seconds / 2)
            mark()
            capture(target.pid, file.with_suffix(f".{len(edges)}"), seconds)
        mark()
        time.sleep(seconds / 2)
        mark()
        target.terminate()
        ends: list[float] = json.loads(target.communicate()[0])
        qualities = [report_of(path)["quality"] for path in file.parent.iterdir()]

    def step_time(window: int) -> float:
        first, last = bisect.bisect(ends, edges[window]), bisect.bisect(ends, edges[window + 1]) - 1
        return (ends[last] - ends[first]) / (last - first)

    def on_cpu(window: int) -> float:
        return (running[window + 1] - running[window]) / (edges[window + 1] - edges[window])

    captured = range(1, 2 * pairs, 2)
    return Slowdown(
        100 * (statistics.median(2 * step_time(w) / (step_time(w - 1) + step_time(w + 1)) for w in captured) - 1),
        100 * statistics.median((on_cpu(w - 1) + on_cpu(w + 1)) / 2 - on_cpu(w) for w in captured),
        100 * statistics.mean(quality["paused_us"] for quality in qualities) / 1e6 / seconds,
        statistics.mean(quality["ticks"] for quality in qualities) / seconds,
    )


@dataclass
class HostCost:
    percent: float  # Of a core, for each further second.
    start_seconds: float
    rate_hz: float
    megabytes: float


def sleeping_host(ranks: int, sampler: str) -> HostCost:
    short, long = 5, 45
    with job(Path("/usr/bin/python3"), ["gpu_host.py", "--ranks", str(ranks), "--seconds", "600"]) as (host, file):
        time.sleep(2)
        _, few = capture(host.pid, file, short, "--sampler", sampler)
        megabytes, many = capture(host.pid, file, long, "--sampler", sampler)
        share = (many - few) / (long - short)
        return HostCost(100 * share, few - share * short, report_of(file)["quality"]["rate_hz"], megabytes)


def longest_stop() -> tuple[float, int]:
    """Milliseconds, and among how many stops, for a thread that spins under a quota among 80 ranks."""
    python = Path("/usr/bin/python3")
    with job(python, ["gpu_host.py", "--ranks", "80", "--spinning", "1", "--seconds", "600"]) as (host, file):
        rank = int(Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text().split()[0])
        newest_thread = os.listdir(f"/proc/{rank}/task")[-1]
        observing = [str(python), str(WORKLOADS / "stop_observer.py"), newest_thread]
        with (
            Cgroup("cpu", rank) as cgroup,
            subprocess.Popen(observing, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as observer,
        ):
            cgroup.limit_cpu(0.5)
            assert observer.stdout
            observer.stdout.readline()
            capture(host.pid, file, 30, "--sampler", "ptrace")
            seen = json.loads(observer.communicate()[0])
    if not seen["stops"]:
        raise RuntimeError("the thread was never stopped")
    return seen["longest_us"] / 1e3, seen["stops"]


def footprint() -> tuple[float, float, float]:
    """Peak megabytes for 5 s and for 50 s, and seconds from the window's end to the summary."""
    with job(TORCH, TRAINING) as (target, file):
        began = time.monotonic()
        short, _ = capture(target.pid, file, 5)
        wait = time.monotonic() - began - 5
        return short, capture(target.pid, file, 50)[0], wait


def operators() -> tuple[float, float]:
    """The worst error, in points, of the five largest operators; and percent of stacks rooted."""
    printed = subprocess.check_output([TORCH, WORKLOADS / "bench/torch_reference.py"], stderr=subprocess.DEVNULL)
    reference: dict[str, float] = json.loads(printed)
    with job(TORCH, TRAINING) as (target, file):
        capture(target.pid, file, 20)
        ours = report_of(file, "--by", "op", "--thread", "main")
    shares = {row["name"]: row["self"] / ours["total"] for row in ours["rows"]}
    largest = sorted(reference, key=lambda name: -reference[name])[:5]
    error = max(abs(shares.get(name, 0) - reference[name]) for name in largest)
    return 100 * error, 100 * ours["quality"]["native_rooted"] / ours["quality"]["samples"]
