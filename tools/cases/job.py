"""Starts a case's program, and captures it."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cases.case import FOLDER, Case

READY_WITHIN_S = 150
STAND_IN_LIBRARIES = "libfakecudart.so", "libcuda.so.1", "cupti-13.0/libcupti.so.13"


@dataclass
class Job:
    case: Case
    python: Path
    build: Path
    scratch: Path

    @property
    def log(self) -> Path:
        return self.scratch / "log"

    def environment(self) -> dict[str, str]:
        env = {
            **os.environ,
            "PYTHONDONTWRITEBYTECODE": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "OTEL_SDK_DISABLED": "true",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "RENDEZVOUS": f"file://{self.scratch}/rendezvous",
            **self.case.env,
        }
        # The tests' own would change how a job starts.
        env.pop("PYTHONPATH", None)
        if self.case.kernel_us is not None:
            env["LD_PRELOAD"] = " ".join(str(self.build / "tests/fakecuda" / name) for name in STAND_IN_LIBRARIES)
            env["FAKECUDA_KERNEL_NS"] = str(self.case.kernel_us * 1000)
        if self.case.install:
            source = shutil.copytree(FOLDER / self.case.install, self.scratch / "source")
            install = [str(self.python), "-m", "pip", "-q", "install", "--no-deps", "--prefix", str(self.scratch)]
            subprocess.run([*install, source], check=True, capture_output=True)
            env["PYTHONPATH"] = str(next(self.scratch.glob("lib/*/site-packages")))
        return env

    def command(self) -> list[str]:
        first, *rest = shlex.split(self.case.run)
        folder = self.scratch / "bin" if self.case.install else FOLDER
        return [str(self.python), first if first == "-m" else str(folder / first), *rest]

    @contextlib.contextmanager
    def started(self) -> Iterator[list[int]]:
        """Starts every rank, waits until one prints `ready`, and yields their pids."""
        env, count = self.environment(), self.case.ranks
        ranks = [{"RANK": str(rank), "WORLD_SIZE": str(count)} for rank in range(count)] or [{}]
        with self.log.open("a") as log:
            processes = [
                subprocess.Popen(
                    self.command(), env=env | rank, cwd=self.scratch, stdout=log, stderr=log, start_new_session=True
                )
                for rank in ranks
            ]
        try:
            deadline = time.monotonic() + READY_WITHIN_S
            while not re.search(r"(?m)^ready", self.log.read_text(errors="replace")):
                if time.monotonic() > deadline or processes[0].poll() is not None:
                    raise RuntimeError(f"the job did not get ready: {self.log.read_text(errors='replace')[-300:]}")
                time.sleep(0.1)
            yield [process.pid for process in processes]
        finally:
            for process in processes:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def record(self) -> Path:
        if self.case.trace:
            return self.case.recorded
        file, gpuprof = self.scratch / "capture.gpuprof", str(self.build / "bin/gpuprof")
        flags = ["--no-daemon", *shlex.split(self.case.flags), "-o", str(file)]
        if self.case.from_start:
            # The job may be meant to fail.
            command = [gpuprof, "run", *flags, "--", *self.command()]
            subprocess.run(
                command, env=self.environment(), cwd=self.scratch, capture_output=True, timeout=READY_WITHIN_S
            )
            return file
        with self.started() as pids:
            command = [gpuprof, "capture", "--pid", ",".join(map(str, pids)), "-d", str(self.case.seconds), *flags]
            subprocess.run(command, capture_output=True, timeout=READY_WITHIN_S, check=True)
        return file
