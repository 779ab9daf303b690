"""What cases work with: jobs, and capture windows on them."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpu_check.capture import Capture
from gpu_check.findings import Failure
from gpu_check.processes import Process
from gpu_check.remote import Job

# So that a slow attach fails only the one case that launches at once.
SETTLING_SECONDS = 1.0


class Rig:
    def __init__(self, gpuprof: str, python: str, folder: Path, stand_ins: Path | None) -> None:
        self.gpuprof = gpuprof
        self.python = python
        self.folder = folder
        self.simulated = stand_ins is not None
        self.agent = subprocess.check_output([gpuprof, "agent-path"], text=True).strip()
        self.environment = {**os.environ, "TRITON_CACHE_DIR": str(folder / "triton")}
        self.nvml_folder = ""
        if stand_ins is not None:
            names = ["libfakecudart.so", "libcuda.so.1", "libfakenccl.so", "cupti-13.0/libcupti.so.13"]
            names.append("nvml/libnvidia-ml.so.1")
            self.nvml_folder = str(stand_ins / "nvml")
            self.environment.update(LD_PRELOAD=" ".join(str(stand_ins / name) for name in names), FAKECUDA_DEVICES="2")
        self.cupti_version: int | None = None
        self.label = "start"
        self._numbers = itertools.count(1)
        self._shared: Job | None = None
        self._owned: list[Process] = []

    def new_file(self, suffix: str) -> Path:
        return self.folder / f"{next(self._numbers):03}-{self.label}.{suffix}"

    def new_job(self, preload: bool = True, prefix: Sequence[str] = (), forked: bool = False, **variables: str) -> Job:
        """It ends with the case. The shared job ends now, since a GPU may admit only one process."""
        if self._shared is not None:
            self.take_job().kill()
        environment = {**self.environment, **variables}
        if preload:
            environment["LD_PRELOAD"] = f"{environment.get('LD_PRELOAD', '')} {self.agent}".strip()
        job = Job([*prefix, self.python], self.new_file("job.log"), environment)
        self._owned.append(job)
        if forked:
            job.call("forking.serve_from_child", os.getpid())
        job.call("launches.warm_up")
        return job

    def shared_job(self, never_profiled: bool = False) -> Job:
        """It has the agent preloaded, and serves the next case too unless this one fails."""
        if self._shared is None or (never_profiled and self._shared.windows > 0):
            self._shared = self.new_job()
        return self._shared

    def take_job(self) -> Job:
        """The shared job, for a case that leaves it unfit for others."""
        job = self.shared_job()
        self._shared = None
        return job

    @contextlib.contextmanager
    def window(
        self, job: Job, *flags: str, settle: bool = True, ending_in: str = "", others: Sequence[Job] = ()
    ) -> Iterator[Capture]:
        """The capture can be read once the block has ended. The job repeats `ending_in` as the window ends."""
        capture = Capture(self.gpuprof, self.new_file("gpuprof"))
        pids = ",".join(str(each.popen.pid) for each in (job, *others))
        command = [self.gpuprof, "capture", "--no-daemon", "-p", pids, "-d", "unlimited", *flags]
        if self.simulated:
            command = ["env", f"LD_LIBRARY_PATH={self.nvml_folder}", "FAKECUDA_DEVICES=2", *command]
        profiler = Process([*command, "-o", str(capture.file)], capture.file.with_suffix(".log"))
        self._owned.append(profiler)
        job.windows += 1
        while not (capture.file.exists() and capture.file.stat().st_size > 0):
            if profiler.popen.poll() is not None:
                raise Failure(f"gpuprof capture did not start:\n{profiler.last_words()}")
            time.sleep(0.005)
        if settle and not self.simulated:
            time.sleep(SETTLING_SECONDS)
        yield capture
        with job.repeating(ending_in) if ending_in else contextlib.nullcontext():
            capture.interrupted_at = time.monotonic()
            profiler.popen.send_signal(signal.SIGINT)
            if profiler.popen.wait() != 0:
                raise Failure(f"gpuprof capture failed:\n{profiler.last_words()}")

    def clean_up(self, keep_shared: bool) -> None:
        if not keep_shared:
            self._shared = None
        # Profilers first: one may be tracing its job, and hold up its end.
        for process in reversed(self._owned):
            if process is not self._shared:
                process.kill()
        self._owned = [] if self._shared is None else [self._shared]
