"""What daemons cost while they wait, and how fast many of them answer."""

import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from profilers import GPUPROF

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
