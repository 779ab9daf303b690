"""What `--memory` costs its target, and what its events cost to analyse."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from agent_costs import job, window
from profilers import GPUPROF


def allocation_cost() -> float:
    """Microseconds for an allocation and its free together, beyond those of a job without the agent."""
    rounds, calls = 15, 16_000
    allocating = f"costs.allocation_seconds({calls})"
    quality: dict[str, int] = {}
    with job(True) as traced, job(False) as bare:
        for target in traced, bare:
            target.value(allocating)
        with window(traced, quality, "--memory"):
            costs = [traced.value(allocating) - bare.value(allocating) for _ in range(rounds)]
    assert quality["memory_events"] >= 2 * rounds * calls, "dropping events would flatter the figure"
    return 1e6 * float(statistics.median(costs))


def slowdowns() -> tuple[float, float]:
    """Percent by which training steps slow down under a capture at the defaults, and under torch.profiler."""
    ours, theirs = [], []
    # Two jobs, since torch.profiler keeps CUPTI.
    with job(True) as target, job(False) as rival:
        for _ in range(7):
            plain = target.value("costs.step_seconds()")
            with window(target, {}, "--memory", "--native"):
                ours.append(target.value("costs.step_seconds()") / plain)
            recording, _ = rival.value("costs.profiled_step_seconds(memory=True)")
            theirs.append(recording / plain)
    return 100 * (statistics.median(ours) - 1), 100 * (statistics.median(theirs) - 1)


def analysis_cost() -> tuple[float, float]:
    """Seconds and peak megabytes for the summary of ten million events."""
    events = 10_000_000
    quality: dict[str, int] = {}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "capture.gpuprof")
        with job(True) as target:
            target.value("costs.churn(0)")
            with window(target, quality, "--memory", file=file):
                target.value(f"costs.churn({events * 51 // 100})")
        assert quality["memory_events"] >= events
        began = time.monotonic()
        timed = subprocess.run(
            ["time", "-f", "%M", GPUPROF, "report", file], capture_output=True, text=True, check=True
        )
        return time.monotonic() - began, int(timed.stderr.split()[-1]) / 1024
