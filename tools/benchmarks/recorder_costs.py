"""What the daemon's recorder costs a job, itself and the disk."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from analysis_costs import usage_of
from fleet_costs import cpu_seconds
from overhead import TORCH
from profilers import CACHE, GPUPROF, ROOT, WORKLOADS, report_of

CONFIGURATION = """
socket = "socket"
state_dir = "state"
[recorder]
enabled = true
processes = "python"
"""
# With a clock that has room for an hour before the job, even on a host that has just booted.
NAMESPACES = ["unshare", "-pf", "--mount-proc", "--time", "--monotonic", "7200"]
WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]


@dataclass
class Recorded:
    folder: Path
    daemon: int

    def processes(self) -> list[int]:
        """The daemon and its symbol workers."""
        lists = Path(f"/proc/{self.daemon}/task").glob("*/children")
        children = [int(word) for file in lists for word in file.read_text().split()]
        return [
            self.daemon,
            *(pid for pid in children if "worker" in Path(f"/proc/{pid}/comm").read_text()),
        ]

    def cpu_seconds(self) -> float:
        """Also of the workers that have come and gone."""
        ended = Path(f"/proc/{self.daemon}/stat").read_text().rpartition(")")[2].split()[13:15]
        return sum(map(cpu_seconds, self.processes())) + sum(map(int, ended)) / os.sysconf("SC_CLK_TCK")

    def inside(self) -> list[str]:
        return ["nsenter", "-t", str(self.daemon), "-p", "-m", "-T", f"--wd={self.folder}"]

    def disk_bytes(self) -> int:
        return sum(file.stat().st_blocks * 512 for file in (self.folder / "state/recorder").iterdir())

    def quality(self, seconds: float) -> dict[str, float]:
        flags = ["--socket", "socket", "--all", "--last", str(seconds), "-o", "past.gpuprof"]
        subprocess.run([*self.inside(), GPUPROF, "capture", *flags], check=True, capture_output=True)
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
        command = [*NAMESPACES, "sh", "-c", script, f"{GPUPROF}d", *job]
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
        before = host.cpu_seconds()
        time.sleep(seconds)
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
        return 100 * (host.cpu_seconds() - before) / seconds, pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def megabytes_an_hour() -> float:
    """From the first stretch of five minutes, which is the largest."""
    seconds = 295
    with recorded(TORCH, ["train_transformer.py", "--seconds", "600"]) as host:
        time.sleep(seconds)
        return host.disk_bytes() / 1e6 * 3600 / seconds


def seconds_to_incident() -> float:
    """From a stall's start, by the job's own word, until the daemon has logged its incident."""
    with recorded(TORCH, ["recorder/night_job.py", "--trouble", "stall", "--after", "10"]) as host:
        deadline = time.monotonic() + 60
        while "incident" not in (host.folder / "log").read_text():
            if time.monotonic() > deadline:
                raise RuntimeError("the stall gave no incident")
            time.sleep(0.02)
        return time.time() - float((host.folder / "job.out").read_text().split()[-1])


def last_hour_usage() -> tuple[float, float]:
    """Seconds and peak MB, with the daemon's, on twelve copies of five minutes of eight ranks."""
    with tempfile.TemporaryDirectory(prefix="gpuprof-bench-") as name:
        folder = Path(name)
        with recorded(TORCH, ["bench/many_trainers.py", "--seconds", "600"]) as host:
            wanted = time.monotonic() + 310
            while len([*(host.folder / "state/recorder").glob("*.index")]) < 2 and time.monotonic() < wanted:
                time.sleep(1)
            shutil.copytree(host.folder / "state", folder / "state")
        schemas = ["proto/capture.proto", "proto/ring.proto"]
        subprocess.run(["protoc", "-I.", f"--python_out={folder}", *schemas], cwd=ROOT, check=True)
        clone = Path(__file__).parent / "cloning/clone_stretches.py"
        subprocess.run([CACHE / "peers/bin/python", clone, folder], check=True)
        return recall_usage(folder)


def recall_usage(folder: Path) -> tuple[float, float]:
    command = [*NAMESPACES, f"{GPUPROF}d", "--socket", "socket", "--state-dir", "state"]
    with subprocess.Popen(command, cwd=folder, process_group=0, stderr=subprocess.PIPE) as parent:
        try:
            assert parent.stderr is not None and b"listening" in parent.stderr.readline()
            host = Recorded(folder, int(Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text()))
            flags = ["--socket", "socket", "--all", "--last", "1h", "-o", "past.gpuprof"]
            seconds, megabytes = usage_of([*host.inside(), GPUPROF, "capture", *flags])
            status = Path(f"/proc/{host.daemon}/status").read_text()
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
    past = report_of(folder / "past.gpuprof")
    if past["duration_us"] < 3590e6 or len(past["ranks"]) != 8:
        raise RuntimeError("the capture is not of eight ranks and an hour")
    return seconds, megabytes + int(status.partition("VmHWM:")[2].split()[0]) / 1e3
