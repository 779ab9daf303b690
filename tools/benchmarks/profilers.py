"""Runs each profiler as its users do, and reads back its folded stacks."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests/workloads"
GPUPROF = ROOT / "build/bin/gpuprof"
CACHE = Path(os.environ["GPUPROF_DEV_CACHE"])

Command = list[object]


@dataclass
class Request:
    python: Path
    pid: int
    seconds: int
    rate: int
    native: bool
    output: str


# The first command is the one that is measured; any others convert its output.
Profiler = Callable[[Request], list[Command]]


def gpuprof(r: Request) -> list[Command]:
    frames = ["--native", "--max-pause", "100"] if r.native else ["--no-native"]
    file = f"{r.output}.gpuprof"
    return [
        [
            GPUPROF,
            "capture",
            "--no-daemon",
            "--no-agent",
            "-p",
            r.pid,
            "-d",
            r.seconds,
            "-r",
            r.rate,
            *frames,
            "-o",
            file,
        ],
        [GPUPROF, "export", file, "--format", "folded", "--metric", "samples", "-o", r.output],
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


PROFILERS: dict[str, Profiler] = {
    "gpuprof": gpuprof,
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


class NoResult(Exception):
    pass


def cpu_seconds_of(command: Command) -> float:
    child = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0 and command[0] == GPUPROF:
        raise NoResult
    return usage.ru_utime + usage.ru_stime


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
            for command in conversions:
                cpu_seconds_of(command)
            report = target.communicate(timeout=60)[0]
        finally:
            target.kill()
        lines = output.read_text(errors="replace").splitlines() if output.exists() else []

    stacks = []
    for line in lines:
        stack, _, value = line.rpartition(" ")
        if stack and value.isdigit() and not line.startswith("#"):
            stacks.append((stack, 1 if name == "Austin" else int(value)))  # Austin writes a line a sample.
    if not stacks:
        raise NoResult
    return Observation(stacks, cpu_seconds, json.loads(report or "{}"))
