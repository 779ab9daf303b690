"""Several hosts at once, each with a real daemon, over mutual TLS."""

import json
import os
import signal
import socket
from concurrent import futures
from pathlib import Path

import grpc
import pytest
from chunks import chunks
from namespaces import Network
from support import (
    DEBIAN,
    SLEEPER,
    TIMEOUT,
    WORKLOADS,
    gpuprof,
    gpuprof_command,
    interrupt,
    marked_line,
    report,
    wait_until,
)
from tls_support import Authority, TlsDaemon

FAKETIME = "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1"
NAP = "import time; print('ready', flush=True); time.sleep(1000)"


def window_starts(file):
    """By host, on its own monotonic clock."""
    starts = {}
    for chunk in chunks(file):
        if chunk.info.clock_offset.host:
            starts.setdefault(chunk.info.clock_offset.host, chunk.begin_ns)
    return starts


class Cluster:
    def __init__(self, processes, shifts, clients=TlsDaemon.ADMIN):
        self.processes, self.network, self.authority = processes, Network(processes), Authority()
        self.hosts = [self.network.add(monotonic_shift=shift) for shift in shifts]
        for host in self.hosts:
            self.authority.issue("server", host.address, "--also", "nodes.test")
            skew = ["env", f"LD_PRELOAD={FAKETIME}", "FAKETIME=+47m", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
            prefix = host.prefix + (skew if host.monotonic_shift else [])
            host.daemon = TlsDaemon(processes, self.authority, host.address, 1779, clients=clients, prefix=prefix)
        self.all = f"10.77.0.[1-{len(self.hosts)}]"

    def start(self, host, *command, **variables):
        return self.processes.start(host.prefix, "env", [f"{k}={v}" for k, v in variables.items()], *command)

    def naps(self, jobs):
        for rank, (host, job) in enumerate(zip(self.hosts, jobs, strict=False)):
            assert self.start(host, DEBIAN, "-c", NAP, RANK=rank, SLURM_JOB_ID=job).stdout.readline() == "ready\n"

    def command(self, *arguments):
        return [*self.network.hub.prefix, *gpuprof_command(*arguments, self.authority.flags())]

    def gpuprof(self, *arguments, **options):
        return self.network.hub.run(gpuprof_command(*arguments, self.authority.flags()), **options)


@pytest.mark.parametrize("mode, kind, mark", [([], "straggler", "STRAGGLER"), (["--hang"], "hang", "HANG")])
@pytest.mark.alone
def test_the_odd_rank_is_found_across_hosts_with_wrong_clocks(processes, root, torch_python, mode, kind, mark):
    cluster = Cluster(processes, [0, 86_400, 0])
    group = {"WORLD_SIZE": 3, "MASTER_ADDR": "10.77.0.1", "MASTER_PORT": 29500, "GLOO_SOCKET_IFNAME": "eth0"}
    command = [torch_python, WORKLOADS / "ddp_straggler.py", "--seconds", 250, mode]
    for rank in [cluster.start(h, *command, RANK=i, SLURM_JOB_ID=42, **group) for i, h in enumerate(cluster.hosts)]:
        assert rank.stdout.readline().startswith("ready")

    cluster.gpuprof("capture", "--hosts", cluster.all, "--job-id", 42, "-d", 3, "-o", "job.gpuprof")
    result = report("job.gpuprof")
    first = result["findings"][0]
    assert (first["kind"], first["rank"], first["line"]) == (kind, 1, marked_line("ddp_straggler.py", mark))
    assert {(p["rank"], p["host"]) for p in result["processes"]} == {(i, f"10.77.0.{i + 1}") for i in range(3)}


@pytest.mark.alone
def test_windows_start_together_whatever_the_clocks_say(processes, root):
    cluster = Cluster(processes, [0, 86_400, 0])
    cluster.naps([42] * 3)

    def spread():
        """In truth, which is known here because the shifts are."""
        cluster.gpuprof("capture", "--hosts", cluster.all, "--job-id", 42, "-d", 0.1, "-o", "job.gpuprof")
        starts = window_starts("job.gpuprof")
        true = [starts[host.address] - host.monotonic_shift * 10**9 for host in cluster.hosts]
        return max(true) - min(true)

    # Any one start can be held up by this machine's other work.
    assert any(spread() < 10_000_000 for _ in range(5))
    shown = [host["start_us"] for host in report("job.gpuprof")["hosts"]]
    assert len(shown) == 3 and max(shown) - min(shown) < 20_000


def test_a_name_with_many_addresses_and_a_job_on_some_of_them(processes, root):
    cluster = Cluster(processes, [0, 0, 0])
    cluster.naps([42, 7, 42])
    cluster.network.hub.set_names("".join(f"{host.address} nodes.test\n" for host in cluster.hosts))
    Path("host.conf").write_text("multi on\n")
    cluster.network.hub.prefix += ["env", "RESOLV_HOST_CONF=host.conf"]

    # The first is named twice.
    listed = json.loads(cluster.gpuprof("ps", "--hosts", "nodes.test,10.77.0.1", "--json").stdout)["processes"]
    assert [(p["host"], p["rank"]) for p in listed] == [("10.77.0.1", 0), ("10.77.0.2", 1), ("10.77.0.3", 2)]
    assert cluster.gpuprof("ps", "--hosts", "nodes.test").stdout.split()[:2] == ["HOST", "PID"]
    dumped = cluster.gpuprof("dump", "--hosts", "nodes.test", "--job-id", 42, "--json")
    assert sorted(p["rank"] for p in json.loads(dumped.stdout)["processes"]) == [0, 2] and dumped.stderr == ""
    refusal = cluster.gpuprof("dump", "--hosts", "nodes.test", "--job-id", 43, status=1).stderr
    assert "43" in refusal and "42" in refusal

    Path("hostfile").write_text("# MPI's\n10.77.0.1 slots=8\n10.77.0.3:4\n")
    ids = cluster.gpuprof("capture", "--hostfile", "hostfile", "--all", "-d", 0.3, "--detach").stdout.split()
    cluster.gpuprof("captures", "fetch", ids, "--hosts", cluster.all, "-o", "job.gpuprof")
    result = report("job.gpuprof")
    assert sorted(p["rank"] for p in result["processes"]) == [0, 2] and result["warnings"] == []


@pytest.mark.alone
def test_a_partition_costs_nothing_if_it_heals_and_one_host_if_not(processes, root):
    cluster = Cluster(processes, [0, 0])
    cluster.naps([42, 42])

    def cut_off(*flags):
        Path("job.gpuprof").unlink(missing_ok=True)
        command = cluster.command("capture", "--hosts", cluster.all, "--job-id", 42, "-o", "job.gpuprof", flags)
        profiler = processes.start(command, stderr=-1)
        wait_until(lambda: Path("job.gpuprof").exists() and Path("job.gpuprof").stat().st_size > 0)
        wait_until(lambda: len(report("job.gpuprof")["processes"]) == 2)
        cluster.network.plug(cluster.hosts[1], "down")
        return profiler

    profiler = cut_off("-d", 3, "--timeout", 30)
    size = Path("job.gpuprof").stat().st_size
    wait_until(lambda: Path("job.gpuprof").stat().st_size > size)
    cluster.network.plug(cluster.hosts[1], "up")
    assert profiler.wait(TIMEOUT) == 0 and report("job.gpuprof")["warnings"] == []

    profiler = cut_off("-d", 5, "--timeout", 1.5)
    assert profiler.wait(TIMEOUT) == 3 and "10.77.0.2: it was silent" in profiler.stderr.read()
    times = {row["name"]: row["total"] for row in report("job.gpuprof", "--by", "rank")["rows"]}
    assert times["rank 0"] > times["rank 1"] > 0
    cluster.network.plug(cluster.hosts[1], "up")
    wait_until(lambda: cluster.gpuprof("ps", "--hosts", cluster.all, status=None).returncode == 0)


@pytest.fixture
def older_daemon():
    """A gRPC server that has none of our calls."""
    servers = []

    def start(authority):
        certificate, key = (file.read_bytes() for file in authority.files("server", "127.0.0.1"))
        servers.append(grpc.server(futures.ThreadPoolExecutor(1)))
        port = servers[-1].add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key, certificate)]))
        servers[-1].start()
        return f"127.0.0.1:{port}"

    yield start
    for server in servers:
        server.stop(0).wait()


@pytest.mark.alone
def test_hosts_that_are_dead_slow_or_of_another_version(processes, root, older_daemon):
    authority = Authority()
    good, slow = TlsDaemon(processes, authority), TlsDaemon(processes, authority)
    job = processes.python(DEBIAN, SLEEPER)
    os.kill(slow.pid, signal.SIGSTOP)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        bad = {
            f"127.0.0.1:{unused.getsockname()[1]}": "nothing listens",
            slow.host: "no answer in time",
            older_daemon(authority): "gpuprofd is of another version",
        }
        flags = ["-p", job.pid, "-d", 0.2, "--timeout", 3, "-o", "job.gpuprof", authority.flags()]
        printed = gpuprof("capture", "--hosts", ",".join([*bad, good.host]), flags, status=3).stderr
        result = report("job.gpuprof")
        for host, reason in bad.items():
            assert f"{host}: {reason}" in printed
            assert any(warning["text"].startswith(f"{host}: {reason}") for warning in result["warnings"])
        assert [p["host"] for p in result["processes"]] == [good.host]

        Path("job.gpuprof").unlink()
        assert "nothing listens" in gpuprof("capture", "--hosts", next(iter(bad)), flags, status=1).stderr
        assert not Path("job.gpuprof").exists()


def test_ctrl_c_stops_every_host_and_keeps_the_capture(processes, root):
    authority = Authority()
    hosts = ",".join(TlsDaemon(processes, authority).host for _ in range(2))
    profiler = processes.profiler(processes.python(DEBIAN, SLEEPER).pid, "--hosts", hosts, authority.flags())
    interrupt(profiler)
    assert len(report("capture.gpuprof")["hosts"]) == 2
    stored = json.loads(gpuprof("captures", "list", "--json", "--hosts", hosts, authority.flags()).stdout)
    assert [capture["state"] for capture in stored["captures"]] == ["done", "done"]


def test_credentials_are_checked_before_any_host_is_called(monkeypatch):
    authority = Authority()
    certificate, key = authority.files("client", "admin")
    dump = ["dump", "--hosts", "127.0.0.1:1", "--all"]
    assert "--ca is missing" in gpuprof(*dump, status=2).stderr
    monkeypatch.setenv("GPUPROF_CA", str(authority.ca))
    for flags, reason in [
        (["--cert", "absent", "--key", key], "cannot read absent"),
        (["--cert", key, "--key", key], "holds no certificate"),
        (["--cert", certificate, "--key", authority.files("client", "other")[1]], "is not the key of"),
    ]:
        assert reason in gpuprof(*dump, flags, status=1).stderr
