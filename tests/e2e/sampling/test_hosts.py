"""A whole GPU host: many processes, few descriptors, CPU quotas and cgroups."""

import json
import os
import resource
import shlex
import socket
import subprocess
from pathlib import Path

import pytest
from cgroups import Cgroup
from gpu_support import warnings_of
from support import (
    DEBIAN,
    SPINNER,
    WORKLOADS,
    capture,
    children_of,
    gpuprof,
    gpuprof_command,
    interrupt,
    report,
    run,
    wait_for_samples,
    wait_until,
)


def limited(descriptors):
    return ["prlimit", f"--nofile={descriptors}:{descriptors}"]


def gpu_host(processes, *flags):
    return processes.ready(DEBIAN, WORKLOADS / "gpu_host.py", "--seconds", 900, *flags)


def assert_whole_host(file):
    result = report(file, "--by", "thread", "--limit", 0)
    assert (len(result["processes"]), len(result["rows"]), result["warnings"]) == (73, 545 + 1, [])
    assert result["quality"]["native_rooted"] >= 0.99 * result["quality"]["samples"]


@pytest.mark.alone
def test_a_host_is_captured_whole_with_1024_descriptors(processes, folder):
    host = gpu_host(processes, "--spinning", 1)
    run(limited(1024), gpuprof_command("capture", "-p", host.pid, "-d", 1, "-o", "alone.gpuprof"))
    assert_whole_host("alone.gpuprof")

    daemon = processes.daemon(folder, prefix=limited(1024))
    files = [f"{number}.gpuprof" for number in range(3)]
    for profiler in [processes.profiler(host.pid, "--socket", daemon.socket, file=file) for file in files]:
        wait_for_samples(files[-1])
        interrupt(profiler)
    for file in files:
        assert_whole_host(file)


@pytest.mark.parametrize("descriptors", [16, 63, 64, 100, 170])
def test_too_few_descriptors_are_named_as_the_cause(processes, descriptors):
    host = gpu_host(processes)
    command = gpuprof_command("capture", "-p", host.pid, "-d", 0.3, "-o", "capture.gpuprof")
    result = run(limited(descriptors), command, status=1 if descriptors < 64 else 3)
    assert "open files" in result.stderr and "ulimit -Hn" in result.stderr
    if descriptors >= 64:
        assert report("capture.gpuprof")["quality"]["samples"] > 0


@pytest.mark.alone
def test_a_lack_of_descriptors_ends_no_other_capture(processes, folder):
    host, small = gpu_host(processes), processes.python(DEBIAN, SPINNER)
    daemon = processes.daemon(folder, prefix=limited(160))
    flags = ["--socket", daemon.socket]
    first = processes.profiler(small.pid, *flags)
    result = gpuprof("capture", "-p", host.pid, "-d", 0.5, "-o", "host.gpuprof", *flags, status=3)
    assert "some processes are left out: too many open files" in result.stderr

    idle = [socket.socket(socket.AF_UNIX) for _ in range(60)]
    for connection in idle:
        connection.connect(str(daemon.socket))
    while "too many open files" not in daemon.stderr.readline():
        assert daemon.poll() is None
    before = report("capture.gpuprof")["quality"]["ticks"]
    for connection in idle:
        connection.close()
    interrupt(first)
    result = report("capture.gpuprof")
    assert result["warnings"] == [] and result["quality"]["ticks"] > before


def test_a_failure_before_the_window_keeps_its_cause(processes, folder):
    target, daemon = processes.python(DEBIAN, SPINNER), processes.daemon(folder)
    command = gpuprof_command("capture", "-p", target.pid, "--socket", daemon.socket, "--delay", 60)
    profiler = processes.start(command, stderr=subprocess.PIPE)
    wait_until(lambda: b"recorder\n" in [name.read_bytes() for name in Path(f"/proc/{daemon.pid}/task").glob("*/comm")])
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (8, 8))
    assert "too many open files (the limit is 8)" in profiler.communicate()[1]
    assert profiler.returncode == 1 and daemon.poll() is None


def observed_stops(processes, *flags, seconds):
    """What the report says, and what the kernel's scheduler saw, of a spinning rank under a quota."""
    host = gpu_host(processes, "--spinning", 1, *flags)
    rank = children_of(host.pid)[0]
    spinner = os.listdir(f"/proc/{rank}/task")[-1]  # The newest, which after a wrap has not the highest id.
    with Cgroup("cpu", rank) as group:
        group.limit_cpu(0.5)
        observer = processes.ready(DEBIAN, WORKLOADS / "stop_observer.py", spinner)
        result = report(capture(host.pid, seconds=seconds))
        return result["quality"], json.loads(observer.communicate("")[0])


@pytest.mark.alone
def test_a_thread_that_is_late_for_its_stop_is_counted(processes, root, ptrace):
    quality, seen = observed_stops(processes, "--ranks", 2, seconds=3)
    assert quality["native_missing"] > 0
    assert quality["pauses"] >= seen["stops"] > 10


@pytest.mark.long
@pytest.mark.alone
def test_the_stops_on_a_crowded_host_are_those_that_the_kernel_saw(processes, root, ptrace):
    quality, seen = observed_stops(processes, "--ranks", 80, seconds=30)
    print(quality, seen)
    assert quality["pauses"] == seen["stops"]
    # Neither side sees exactly when a thread leaves its own code, or is woken.
    margin = 0.1 * quality["paused_us"] + 50 * seen["stops"]
    assert seen["total_us"] - seen["stolen_us"] - margin <= quality["paused_us"] <= seen["total_us"] + margin


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.alone
def test_ten_minutes_on_a_loaded_machine_open_whole(processes):
    host = gpu_host(processes, "--spinning", 3)
    profiler = processes.start(gpuprof_command("capture", "-p", host.pid, "-d", 600, "-o", "capture.gpuprof"))
    profiler.communicate()
    result = report("capture.gpuprof")
    print(result["quality"], Path("capture.gpuprof").stat().st_size)
    assert profiler.returncode == 0 and result["warnings"] == [] and result["duration_us"] >= 600_000_000


@pytest.mark.parametrize("controller", ["freezer", "unified"])
def test_a_frozen_job_is_shown_as_stopped(processes, root, controller):
    target = processes.python(
        DEBIAN,
        """
        import threading
        def spin():
            while True: pass
        threading.Thread(target=spin).start()
        print("ready", flush=True); spin()
        """,
    )
    with Cgroup(controller, target.pid) as group:
        group.freeze()
        result = report(capture(target.pid), "--by", "thread")
    assert {state["state"] for row in result["rows"] for state in row["states"]} == {"stopped"}
    assert "frozen by its cgroup" in warnings_of(result) and result["findings"] == []


@pytest.mark.long
@pytest.mark.alone
def test_under_gvisor_it_samples_or_refuses_by_name(folder, root):
    (folder / "job.py").write_text("def spin():\n    while True: pass\nspin()\n")
    profile = shlex.join(gpuprof_command("capture", "-d", 1, "-o", "/dev/shm/capture.gpuprof"))
    script = f"{DEBIAN} {folder}/job.py & sleep 1; {profile} -p $!"
    result = run("runsc", "--root", folder, "--network=none", "--ignore-cgroups", "do", "sh", "-c", script, status=None)
    assert "gVisor" in result.stderr
    assert "spin (job.py:2)" in result.stdout if result.returncode == 0 else "no process_vm_readv" in result.stderr
