"""What the daemon's recorder costs a job, itself and the disk."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleet_costs import cpu_seconds
from overhead import TORCH
from profilers import GPUPROF, WORKLOADS, report_of

CONFIGURATION = """
socket = "socket"
state_dir = "state"
[recorder]
enabled = true
processes = "python"
"""
WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]


@dataclass
class Recorded:
    folder: Path
    daemon: int

    def processes(self) -> list[int]:
        """The daemon and its symbol workers."""
        lists = Path(f"/proc/{self.daemon}/task").glob("*/children")
        children = [int(word) for file in lists for word in file.read_text().split()]
        return [self.daemon, *(pid for pid in children if Path(f"/proc/{pid}/comm").read_text().startswith("gpuprofd"))]

    def disk_bytes(self) -> int:
        return sum(file.stat().st_blocks * 512 for file in (self.folder / "state/recorder").iterdir())

    def quality(self, seconds: float) -> dict[str, float]:
        inside = ["nsenter", "-t", str(self.daemon), "-p", "-m", f"--wd={self.folder}"]
        flags = ["--socket", "socket", "--all", "--last", str(seconds), "-o", "past.gpuprof"]
        subprocess.run([*inside, GPUPROF, "capture", *flags], check=True, capture_output=True)
        quality: dict[str, float] = report_of(self.folder / "past.gpuprof")["quality"]
        return quality


@contextlib.contextmanager
def recorded(python: Path, workload: Sequence[str], prefix: Sequence[str] = ()) -> Iterator[Recorded]:
    """In a pid namespace, where the daemon sees only that job."""
    with tempfile.TemporaryDirectory(prefix="gpuprof-bench-") as name:
        folder = Path(name)
        (folder / "gpuprofd.toml").write_text(CONFIGURATION)
        script = f'"$@" >job.out & exec {" ".join(prefix)} "$0" --config gpuprofd.toml 2>log'
        job = [str(python), str(WORKLOADS / workload[0]), *workload[1:]]
        command = ["unshare", "-pf", "--mount-proc", "sh", "-c", script, f"{GPUPROF}d", *job]
        host = subprocess.Popen(command, cwd=folder, process_group=0)
        try:
            while not all(
                (folder / file).exists() and word in (folder / file).read_text()
                for file, word in (("log", "records"), ("job.out", "ready"))
            ):
                if host.poll() is not None:
                    raise RuntimeError("this measure needs root and namespaces")
                time.sleep(0.1)
            yield Recorded(folder, int(Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text()))
        finally:
            os.killpg(host.pid, signal.SIGKILL)
            host.wait()


def standstill(has_bpf: bool) -> float:
    """Percent of its time, by the job's own clock: for N samples, N times the median of its N longest standstills."""
    seconds = 30
    workload = ["deep_threads.py", "--seconds", str(seconds)]
    with recorded(Path("/usr/bin/python3"), workload, [] if has_bpf else WITHOUT_BPF) as host:
        time.sleep(seconds)
        quality = host.quality(2 * seconds)
        stalls = json.loads((host.folder / "job.out").read_text().splitlines()[1])["longest_stalls_s"]
    return 100 * quality["rate_hz"] * float(stalls[int(quality["ticks"]) // 2])


def daemon_cost() -> tuple[float, float]:
    """Percent of a core and resident MB, with its worker, once it has started."""
    seconds = 40
    with recorded(Path("/usr/bin/python3"), ["gpu_host.py", "--spinning", "1", "--seconds", "600"]) as host:
        time.sleep(8)
        pids = host.processes()
        before = sum(map(cpu_seconds, pids))
        time.sleep(seconds)
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
        return 100 * (sum(map(cpu_seconds, pids)) - before) / seconds, pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def megabytes_an_hour() -> float:
    """From the first stretch of five minutes, which is the largest."""
    seconds = 295
    with recorded(TORCH, ["train_transformer.py", "--seconds", "600"]) as host:
        time.sleep(seconds)
        return host.disk_bytes() / 1e6 * 3600 / seconds
