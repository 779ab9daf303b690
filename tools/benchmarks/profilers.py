"""Runs each profiler as its users do, and reads back its folded stacks."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests/workloads"
GPUPROF = ROOT / "build/bin/gpuprof"
CACHE = Path(os.environ["GPUPROF_DEV_CACHE"])
LAST_RELEASE = CACHE / f"release-{(ROOT / 'tools/requirements/last-release.txt').read_text().strip()}/bin/gpuprof"

Command = list[object]


@dataclass
class Request:
    python: Path
    pid: int
    seconds: int
    rate: int
    native: bool
    output: str


# The first command records; any others convert its output.
Profiler = Callable[[Request], list[Command]]


def gpuprof(program: Path, flags: list[str], r: Request) -> list[Command]:
    frames = ["--native", "--max-pause", "100"] if r.native else ["--no-native"]
    file = f"{r.output}.gpuprof"
    window = ["-p", r.pid, "-d", r.seconds, "-r", r.rate]
    return [
        [program, "capture", "--no-daemon", "--no-agent", *window, *frames, *flags, "-o", file],
        [program, "export", file, "--format", "folded", "--metric", "samples", "-o", r.output],
    ]


def py_spy(r: Request) -> list[Command]:
    # py-spy counts its duration in samples, so an unreachable rate needs a clock beside it.
    clock: Command = ["timeout", "-s", "INT", r.seconds]
    record: Command = [
        CACHE / "peers/bin/py-spy",
        "record",
        "-p",
        r.pid,
        "-r",
        r.rate,
        "-i",
        "-f",
        "raw",
        "-o",
        r.output,
    ]
    return [clock + record + (["--native"] if r.native else [])]


def py_spy_nonblocking(r: Request) -> list[Command]:
    return [[*py_spy(r)[0], "--nonblocking"]]


def austin(r: Request) -> list[Command]:
    return [
        [CACHE / "peers/bin/austin", "-p", r.pid, "-x", r.seconds, "-i", max(1, 1_000_000 // r.rate), "-o", r.output]
    ]


def tachyon(r: Request) -> list[Command]:
    attach: Command = [r.python, "-m", "profiling.sampling", "attach", "-a", "--collapsed"]
    return [[*attach, "-r", r.rate, "-d", r.seconds, "-o", r.output, r.pid]]


def perf(r: Request) -> list[Command]:
    # At higher rates it loses samples, and the kernel throttles it.
    rate = min(r.rate, 5000)
    data = f"{r.output}.data"
    record = ["perf", "record", "--call-graph", "dwarf", "-N", "-B", "-F", rate, "-p", r.pid, "-o", data]
    script = 'perf script --no-inline -F ip,sym -i "$0" >"$1"'
    return [[*record, "--", "sleep", r.seconds], ["sh", "-c", script, data, r.output]]


PROFILERS: dict[str, Profiler] = {
    "gpuprof": partial(gpuprof, GPUPROF, ["--sampler", "bpf"]),
    "ptrace": partial(gpuprof, GPUPROF, ["--sampler", "ptrace"]),
    "last release": partial(gpuprof, LAST_RELEASE, []),
    "perf": perf,
    "Tachyon": tachyon,
    "Austin": austin,
    "py-spy": py_spy,
    "py-spy --nonblocking": py_spy_nonblocking,
}


@dataclass
class Observation:
    stacks: list[tuple[str, int]]
    cpu_seconds: float
    report: dict[str, Any]  # What the workload printed at its end.
    quality: dict[str, Any]  # Of gpuprof's capture.


class NoResult(Exception):
    pass


def cpu_seconds_of(command: Command) -> float:
    child = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0 and command[0] == GPUPROF:
        raise NoResult
    return usage.ru_utime + usage.ru_stime


def report_of(file: object, *flags: str) -> Any:
    return json.loads(subprocess.check_output([GPUPROF, "report", str(file), "--json", *flags]))


def start(python: Path, workload: Sequence[str]) -> subprocess.Popen[str]:
    """Starts a workload, and returns once it says that it is ready."""
    target = subprocess.Popen([python, WORKLOADS / workload[0], *workload[1:]], stdout=subprocess.PIPE, text=True)
    assert target.stdout
    target.stdout.readline()
    return target


def observe(python: Path, name: str, workload: Sequence[str], seconds: int, rate: int, native: bool) -> Observation:
    """Profiles one fresh run of a workload."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "stacks")
        target = start(python, [*workload, "--seconds", str(seconds + 1.5)])
        try:
            record, *conversions = PROFILERS[name](Request(python, target.pid, seconds, rate, native, str(output)))
            cpu_seconds = cpu_seconds_of(record)
            converting = sum(map(cpu_seconds_of, conversions))
            report = target.communicate(timeout=60)[0]
        finally:
            target.kill()
        text = output.read_text(errors="replace") if output.exists() else ""
        quality = report_of(f"{output}.gpuprof")["quality"] if name == "gpuprof" else {}

    # The kernel counts the BPF program's time as the job's.
    cpu_seconds += quality.get("paused_us", 0) / 1e6
    if name == "perf":
        # It unwinds only in `perf script`. Having no Python frames, its stacks count if they have the interpreter's.
        cpu_seconds += converting
        text = f"spin {sum('_PyEval_EvalFrameDefault' in stack for stack in text.split(2 * os.linesep))}"
    stacks = []
    for line in text.splitlines():
        stack, _, value = line.rpartition(" ")
        if stack and value.isdigit() and not line.startswith("#"):
            stacks.append((stack, 1 if name == "Austin" else int(value)))  # Austin writes a line a sample.
    if not stacks:
        raise NoResult
    return Observation(stacks, cpu_seconds, json.loads(report or "{}"), quality)
