"""What daemons cost while they wait, how fast many of them answer, and what comparing many ranks costs."""

import contextlib
import json
import os
import re
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from analysis_costs import Usage, usage_of
from overhead import TORCH, capture
from profilers import CACHE, GPUPROF, ROOT, WORKLOADS

CONFIGURATION = """
socket = "socket"
state_dir = "state"
[tcp]
enabled = true
address = "127.0.0.1"
port = 0
ca = "../ca.crt"
certificate = "../127.0.0.1.crt"
key = "../127.0.0.1.key"
[[client]]
name = "bench"
user = "root"
"""

# A host is a pid namespace with one rank and a daemon.
HOST = f"""
/usr/bin/python3 -c 'import time; print(flush=True); time.sleep(3600)' > ready &
until [ -s ready ]; do sleep 0.1; done
exec '{GPUPROF}d' --config gpuprofd.toml
"""


@dataclass
class Fleet:
    pids: list[int]
    flags: list[str]

    def run(self, *arguments: str) -> bytes:
        return subprocess.check_output([GPUPROF, *arguments, *self.flags, "--job-id", "1"], stderr=subprocess.DEVNULL)


def start_host(folder: Path, rank: int) -> subprocess.Popen[bytes]:
    folder.mkdir()
    (folder / "gpuprofd.toml").write_text(CONFIGURATION)
    variables = {**os.environ, "RANK": str(rank), "SLURM_JOB_ID": "1"}
    with (folder / "log").open("w") as log:
        command = ["unshare", "-pf", "--mount-proc", "sh", "-c", HOST]
        return subprocess.Popen(command, cwd=folder, env=variables, stderr=log, process_group=0)


def address_of(host: subprocess.Popen[bytes], log: Path) -> str:
    while not (found := re.search(r"(\S+) \(TLS\)", log.read_text())):
        if host.poll() is not None:
            raise RuntimeError(f"this measure needs root and namespaces: {log.read_text()}")
        time.sleep(0.05)
    return found[1]


@contextlib.contextmanager
def fleet_of(size: int) -> Iterator[Fleet]:
    hosts = []
    with tempfile.TemporaryDirectory(prefix="gpuprof-bench-") as name:
        folder = Path(name)
        for words in ["init"], ["server", "127.0.0.1"], ["client", "bench"]:
            subprocess.run([GPUPROF, "certs", *words, "--dir", folder], check=True, capture_output=True)
        try:
            for rank in range(size):
                hosts.append(start_host(folder / str(rank), rank))
            addresses = [address_of(host, folder / f"{rank}/log") for rank, host in enumerate(hosts)]
            pids = [int(Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text()) for host in hosts]
            files = ["--ca", f"{name}/ca.crt", "--cert", f"{name}/bench.crt", "--key", f"{name}/bench.key"]
            yield Fleet(pids, ["--hosts", ",".join(addresses), *files])
        finally:
            for host in hosts:
                if host.returncode is None:
                    os.killpg(host.pid, signal.SIGKILL)
                host.wait()


def cpu_seconds(pid: int) -> float:
    """Of all its threads, also those that have ended. The number is that of the process's CPU clock."""
    return time.clock_gettime(~pid << 3 | 2)


def idle_daemon() -> tuple[float, float]:
    """Percent of a core and resident MB, with TCP on, after a capture."""
    seconds = 30
    with fleet_of(1) as fleet:
        (pid,) = fleet.pids
        fleet.run("capture", "-d", "1", "-o", "/dev/null")
        time.sleep(3)
        before = cpu_seconds(pid)
        time.sleep(seconds)
        resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return 100 * (cpu_seconds(pid) - before) / seconds, resident / 1e6


def dump_seconds(size: int) -> float:
    """The median of three dumps at the defaults, each from the start of gpuprof to its end."""
    times = []
    with fleet_of(size) as fleet:
        for _ in range(3):
            began = time.monotonic()
            dumped = json.loads(fleet.run("dump", "--json"))
            times.append(time.monotonic() - began)
            if sorted(process["rank"] for process in dumped["processes"]) != list(range(size)):
                raise RuntimeError("ranks are missing from the dump")
    return statistics.median(times)


def capture_three_ranks(folder: Path) -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        group = {"WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    command = [str(TORCH), str(WORKLOADS / "ddp_straggler.py"), "--seconds", "600"]
    ranks = [
        subprocess.Popen(command, env={**os.environ, **group, "RANK": str(rank)}, stdout=subprocess.PIPE)
        for rank in range(3)
    ]
    try:
        assert all(rank.stdout and rank.stdout.readline() for rank in ranks)
        for number, rank in enumerate(ranks):
            capture(rank.pid, folder / f"rank{number}", 5)
    finally:
        for rank in ranks:
            rank.kill()
        for rank in ranks:
            rank.wait()


def comparison_usage(count: int) -> Usage:
    """Of `report` on a capture for each rank, which must find the one straggler."""
    odd_rank = count // 3
    with tempfile.TemporaryDirectory(prefix="gpuprof-bench-") as name:
        folder = Path(name)
        capture_three_ranks(folder)
        subprocess.run(["protoc", "-I.", f"--python_out={folder}", "proto/capture.proto"], cwd=ROOT, check=True)
        clone = [CACHE / "peers/bin/python", Path(__file__).parent / "cloning/clone_ranks.py", folder, count, odd_rank]
        subprocess.run(list(map(str, clone)), check=True)
        command = [str(GPUPROF), "report", "--json", *map(str, folder.glob("*.gpuprof"))]
        result = json.loads(subprocess.check_output(command))
        first = result["findings"][0]
        if (len(result["ranks"]), first["kind"], first["rank"]) != (count, "straggler", odd_rank):
            raise RuntimeError(f"the straggler was not found: {first}")
        return usage_of([*command])
