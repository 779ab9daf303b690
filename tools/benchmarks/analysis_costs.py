"""What it costs to keep captures, and to read them and PyTorch's traces."""

import functools
import gzip
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO, NamedTuple

import overhead
import page_costs
from agent_costs import job, window
from profilers import CACHE, GPUPROF, ROOT, Command

TRACES = Path(os.environ.get("GPUPROF_TRACES") or ROOT.parent / "shared/traces")
GRAPHS_TRACE = TRACES / "cuda_graphs.json.gz"
SCRATCH = tempfile.TemporaryDirectory(prefix="gpuprof-bench-")

# It prints its own time, which leaves out the start of Python and the imports.
HTA_BREAKDOWN = """
import os, sys, time
from hta.trace_analysis import TraceAnalysis

began = time.monotonic()
analysis = TraceAnalysis({0: sys.argv[1]}, os.path.dirname(sys.argv[1]), include_last_profiler_step=True)
assert analysis.get_temporal_breakdown(visualize=False)["idle_time(us)"][0] > 0
analysis.get_comm_comp_overlap(visualize=False)
print(time.monotonic() - began)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def usage_of(command: Command, output: IO[str] | None = None) -> Usage:
    began = time.monotonic()
    timed = ["time", "-f", "%M", *map(str, command)]
    result = subprocess.run(timed, stdout=output or subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
    return Usage(time.monotonic() - began, int(result.stderr.split()[-1]) / 1024)


def report_usage(file: Path) -> Usage:
    """The medians of three runs of `report --json`."""
    runs = [usage_of([GPUPROF, "report", file, "--json"]) for _ in range(3)]
    return Usage(*map(statistics.median, zip(*runs, strict=True)))


def breakdown_seconds() -> tuple[float, float]:
    """gpuprof's whole run, and HolisticTraceAnalysis's once it is imported. They take turns."""
    ours, theirs = [], []
    for _ in range(3):
        ours.append(report_usage(GRAPHS_TRACE).seconds)
        command = [str(CACHE / "readers/bin/python"), "-c", HTA_BREAKDOWN, str(GRAPHS_TRACE)]
        theirs.append(float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1]))
    return statistics.median(ours), statistics.median(theirs)


def file_sizes(device: str) -> tuple[int, int]:
    """Bytes of a capture at the defaults, and of torch.profiler's trace with stacks, for the same steps."""
    steps, workload = 30, "__import__('traced_steps')"
    capture, trace = Path(SCRATCH.name, f"{device}.gpuprof"), Path(SCRATCH.name, f"{device}.json")
    quality: dict[str, int] = {}
    with job(True) as target:
        target.value(f"{workload}.run({device!r}, 1)")
        with window(target, quality, "--native", file=capture):
            target.value(f"{workload}.run({device!r}, {steps})")
    assert quality["samples"] and not quality["dropped_events"], "dropping events would flatter the figure"
    assert quality["gpu_events"] or device == "cpu"
    with job(False) as rival:
        rival.value(f"{workload}.trace({device!r}, {steps}, {str(trace)!r})")
    return capture.stat().st_size, trace.stat().st_size


@functools.cache
def capture_of(events: int) -> Path:
    """A real capture, with its samples. A launch makes two events."""
    file = Path(SCRATCH.name, f"{events}.gpuprof")
    quality: dict[str, int] = {}
    with job(True) as target, window(target, quality, file=file):
        target.value(f"__import__('varied_launches').train({events // 2})")
    assert quality["gpu_events"] + quality["host_events"] >= events, "events were dropped; is the machine idle?"
    return file


def repeated_trace(times: int) -> Path:
    """The events of cuda_graphs.json.gz, so many times one after the other."""
    events = [event for event in json.loads(gzip.decompress(GRAPHS_TRACE.read_bytes()))["traceEvents"] if "ts" in event]
    period = max(event["ts"] + event.get("dur", 0) for event in events) - min(event["ts"] for event in events)
    correlated = [event["args"] for event in events if "correlation" in event.get("args", {})]
    last_correlation = max(arguments["correlation"] for arguments in correlated)
    file = Path(SCRATCH.name, f"{times}.json")
    with file.open("w") as output:
        for turn in range(times):
            output.write(("," if turn else '{"traceEvents": [') + json.dumps(events)[1:-1])
            for event in events:
                event["ts"] += period
            for arguments in correlated:
                arguments["correlation"] += last_correlation
        output.write("]}")
    return file


def capture_of_new_code(seconds: int) -> Path:
    """A capture whose size follows its stacks, since nearly every sample has a new one."""
    file = Path(SCRATCH.name, f"new_code-{seconds}.gpuprof")
    with overhead.job(CACHE / "conda-3.12/bin/python", ["bench/new_code.py"]) as (target, _):
        flags: Command = ["--no-daemon", "--no-agent", "--no-native", "-r", 20_000, "-d", seconds, "-p", target.pid]
        subprocess.run([GPUPROF, "capture", *map(str, flags), "-o", file], capture_output=True, check=True)
    return file


def page_seconds(events: int) -> float:
    page = Path(SCRATCH.name, "page.html")
    subprocess.run([GPUPROF, "export", capture_of(events), "-f", "html", "-o", page], check=True)
    return statistics.median(page_costs.seconds_to_open(page) for _ in range(3))
