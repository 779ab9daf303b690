"""What the agent costs its target, on the stand-in for CUDA."""

import ast
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from overhead import TORCH
from profilers import GPUPROF, ROOT, WORKLOADS

AGENT = ROOT / "build/lib/libgpuprof_agent.so"
FAKES = ROOT / "build/tests/fakecuda"
CUPTI = FAKES / "cupti-13.0/libcupti.so.13"
STAND_INS = " ".join(map(str, [FAKES / "libfakecudart.so", FAKES / "libcuda.so.1", FAKES / "libfakenccl.so", CUPTI]))


class HasPid(Protocol):
    pid: int


class Job:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.pid, self.input, self.output = process.pid, process.stdin, process.stdout
        self.output.readline()

    def value(self, expression: str) -> Any:
        print(repr(f"import timed_loops as costs; result = {expression}"), file=self.input, flush=True)
        return ast.literal_eval(self.output.readline())

    def status(self, key: str, tid: str = "") -> int:
        lines = Path(f"/proc/{self.pid}/task/{tid or self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


@contextmanager
def job(with_agent: bool, **variables: str) -> Iterator[Job]:
    preload = f"{STAND_INS} {AGENT}" if with_agent else STAND_INS
    environment = {**os.environ, "LD_PRELOAD": preload, "KINETO_LOG_LEVEL": "6", **variables}
    command = [TORCH, WORKLOADS / "fake_launcher.py"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            yield Job(process)
        finally:
            process.kill()


@contextmanager
def window(
    target: HasPid, quality: dict[str, int], *flags: str, file: Path | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Fills in `quality` at its end. Unless `flags` say so, sampling stops no thread."""
    with tempfile.TemporaryDirectory() as folder:
        file = file or Path(folder, "capture.gpuprof")
        command = [GPUPROF, "capture", "--no-daemon", "-p", target.pid, "-d", "unlimited", "-o", file, *flags]
        if "--native" not in flags:
            command.append("--no-native")
        with subprocess.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as profiler:
            try:
                while profiler.poll() is None and not (file.exists() and file.stat().st_size):
                    time.sleep(0.01)
                yield profiler
            finally:
                profiler.send_signal(signal.SIGCONT)
                profiler.send_signal(signal.SIGINT)
        printed = subprocess.check_output([GPUPROF, "report", file, "--json"], stderr=subprocess.DEVNULL)
        quality.update(json.loads(printed)["quality"])


def launch_cost() -> tuple[float, float]:
    """Microseconds beyond a CUPTI client that does nothing; and those of PyTorch's own stack capture."""
    rounds, calls = 15, 40_000
    quality: dict[str, int] = {}
    with job(True) as traced, job(False) as bare, job(False) as with_torch:
        bare.value(f"ctypes.CDLL('{CUPTI}').fakecuda_null_client()")
        ours, pytorchs = [], []
        with window(traced, quality):
            for _ in range(rounds):
                launching = f"costs.launch_seconds({calls})"
                ours.append(traced.value(launching) - bare.value(launching))
                pytorchs.append(with_torch.value(f"costs.pytorch_seconds({calls})"))
    assert quality["gpu_events"] == rounds * calls, "dropping events would flatter the figure"
    return 1e6 * statistics.median(ours), 1e6 * statistics.median(pytorchs)


def throughput() -> float:
    """The highest of several rates that is kept up for 5 s. A launch makes two events."""
    best = 0.0
    for launches in 125_000, 260_000, 500_000, 1_000_000:
        quality: dict[str, int] = {}
        with job(True) as target, window(target, quality):
            seconds = target.value(f"costs.launch_steadily({launches}, 5)")
        if quality["dropped_events"] or quality["gpu_events"] != 5 * launches:
            break
        best = (quality["gpu_events"] + quality["host_events"]) / seconds
    return best


def memory() -> float:
    """Peak megabytes beyond those of a job without the agent, with the profiler suspended now and then."""
    work = "costs.launch_from_new_lines(30_000)"
    with job(False) as bare:
        bare.value(work)
        without = bare.status("VmHWM")
    with job(True) as target, window(target, {}) as profiler:
        for pause in [signal.SIGCONT, signal.SIGSTOP] * 4:
            profiler.send_signal(pause)
            target.value(work)
        return (target.status("VmHWM") - without) / 1024


def start_cost() -> float:
    def seconds(preload: str) -> float:
        began = time.perf_counter()
        os.waitpid(os.posix_spawn("/bin/true", ["true"], {"LD_PRELOAD": preload}), 0)
        return time.perf_counter() - began

    return 1e3 * statistics.median(seconds(str(AGENT)) - seconds("") for _ in range(1000))


def idle_cost() -> tuple[float, float]:
    """Percent by which launches are slower than with no agent, and the agent's wake-ups."""
    with job(True) as idle, job(False) as bare:
        # The real driver has threads, and glibc's locks are cheaper in a process without any.
        for target in idle, bare:
            target.value("__import__('_thread').start_new_thread(costs.time.sleep, (999,))")
        tasks = Path(f"/proc/{idle.pid}/task").iterdir()
        thread = next(task.name for task in tasks if (task / "comm").read_text() == "gpuprof-agent\n")
        before = idle.status("voluntary_ctxt_switches", thread)
        launching = "costs.bare_launch_seconds(100_000)"
        ratios = [idle.value(launching) / bare.value(launching) for _ in range(201)]
        return 100 * (statistics.median(ratios) - 1), idle.status("voluntary_ctxt_switches", thread) - before
