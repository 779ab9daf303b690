"""`capture --inject` works or refuses cleanly, and never harms the target."""

import os
import random
import shutil
import signal
import time

import pytest
from gpu_support import AGENT, Job, environment, events_by_name
from support import (
    AS_NOBODY,
    DEBIAN,
    GPUPROF,
    PROGRAMS,
    SLEEPER,
    WORKLOADS,
    children_of,
    gpuprof,
    gpuprof_command,
    interrupt,
    report,
    run,
    status_of,
    wait_asleep,
    wait_until,
)


def inject(pid, *flags, **options):
    return gpuprof("capture", "-p", pid, "--inject", "-d", "50ms", "-o", "capture.gpuprof", *flags, **options)


def has_agent():
    return report("capture.gpuprof")["processes"][0]["agent"] == "ready"


def test_every_interpreter(processes, python):
    job = Job(processes, None, python=python)
    assert events_by_name(job.captured("launch()", "--inject")) == {"kernel": 1}
    assert events_by_name(job.captured("launch('again')", "--inject")) == {"again": 1}
    assert job.value("len(os.listdir('/proc/self/task'))") == 3  # With the driver's own.
    job.finish()


def test_a_preloaded_agent_is_only_woken(processes):
    target = processes.python(DEBIAN, SLEEPER, env={**os.environ, "LD_PRELOAD": str(AGENT)})
    inject(target.pid)
    assert has_agent() and "memfd" not in open(f"/proc/{target.pid}/maps").read()


def test_a_container_without_the_library_or_a_network(processes, folder, root):
    # Its own mounts hide the checkout, and leave only /dev/shm writable.
    setup = f"""
        cp -a {PROGRAMS}/../fakecuda/libcuda.so.1* {PROGRAMS}/../fakecuda/cupti-13.0/libcupti.so.13* {WORKLOADS}/fake_launcher.py .
        mount -o bind,ro /tmp /tmp; mount -t tmpfs none {GPUPROF.parents[2]}; mount -t tmpfs none /dev/shm
        LD_PRELOAD="$PWD/libcuda.so.1 $PWD/libcupti.so.13" exec {DEBIAN} fake_launcher.py
    """
    namespaces = ["unshare", "--mount", "--pid", "--net", "--fork", "--mount-proc", "env", "-u", "LD_PRELOAD"]
    job = Job(processes, None, prefix=[*namespaces, "sh", "-ec", setup, "sh"])
    job.pid = children_of(job.pid)[0]
    assert job.value(f"os.path.exists('{AGENT}')") is False
    result = job.captured("launch()", "--inject")
    assert events_by_name(result) == {"kernel": 1}
    assert [row["tid"] for row in report("capture.gpuprof", "--metric", "gpu", "--by", "thread")["rows"]] == [job.pid]
    assert job.value("os.listdir('/dev/shm')") == []


def test_a_daemon_injects_for_the_owner_only(processes, folder, public_gpuprof):
    daemon = processes.daemon(folder)
    theirs = processes.ready(AS_NOBODY, DEBIAN, "-c", "import time; print('ready', flush=True); time.sleep(999)")
    roots = processes.python(DEBIAN, SLEEPER)
    for target, status in (roots, 1), (theirs, 0):
        flags = ["--socket", daemon.socket, "-p", target.pid, "--inject", "-d", "50ms", "-o", "capture.gpuprof"]
        run(AS_NOBODY, gpuprof_command("capture", flags, binary=public_gpuprof), status=status)
        assert ("gpuprof_agent" in open(f"/proc/{target.pid}/maps").read()) == (status == 0)


@pytest.mark.parametrize("agent, message", [(None, "the agent is missing"), (b"junk" * 999, "invalid ELF header")])
def test_a_bad_installation_is_named(processes, folder, agent, message):
    for name in "bin", "lib":
        (folder / name).mkdir()
    if agent:
        (folder / "lib" / AGENT.name).write_bytes(agent)
    target = processes.python(DEBIAN, SLEEPER)
    command = gpuprof_command("capture", "-p", target.pid, "--inject", "-d", "50ms", binary=shutil.copy(GPUPROF, "bin"))
    assert message in run(command, status=3).stderr
    wait_until(lambda: status_of(target.pid)["Threads"] == "1" and len(os.listdir(f"/proc/{target.pid}/fd")) == 3)


@pytest.mark.alone
def test_a_sleep_keeps_its_length(processes):
    target = processes.python(
        DEBIAN,
        """
        import ctypes, time
        libc = ctypes.CDLL(None)
        print("ready", flush=True)
        began = time.monotonic()
        print(libc.poll(None, 0, 4000), time.monotonic() - began)
        """,
    )
    time.sleep(2.5)
    inject(target.pid)
    result, seconds = target.stdout.readline().split()
    assert has_agent() and result == "0" and 4 <= float(seconds) < 6.4


def test_a_thread_inside_libc_is_never_borrowed(processes):
    target = processes.python(
        DEBIAN,
        """
        import ctypes
        def compare(a, b):
            print("ready", flush=True); input(); return 0
        ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare))
        print("done")
        """,
    )
    assert "borrowed safely" in inject(target.pid, status=3).stderr
    assert status_of(target.pid)["Threads"] == "1" and target.communicate("\n")[0] == "done\n"


def test_a_stopped_job_stays_stopped(processes):
    target = processes.python(DEBIAN, SLEEPER)
    wait_asleep(target.pid)
    target.send_signal(signal.SIGSTOP)
    wait_until(lambda: status_of(target.pid)["State"].startswith("T"))
    assert "kill -CONT" in inject(target.pid, status=3).stderr
    assert status_of(target.pid)["State"].startswith("T")


def test_workers_forked_from_a_cuda_job_are_left_alone(processes):
    job = Job(processes, None)
    child = job.value("os.fork() or __import__('time').sleep(999)")
    interrupt(processes.profiler(job.pid, "--inject"))
    assert {p["pid"]: p["agent"] for p in report("capture.gpuprof")["processes"]} == {job.pid: "ready", child: ""}


@pytest.mark.alone
def test_a_forked_worker_that_starts_cuda_is_injected(processes):
    source = """
        import os, time
        from fake_launcher import *
        if os.fork(): os.wait()
        launch(); print("ready", flush=True)
        while True: launch("in the worker"); time.sleep(0.001)
    """
    parent = processes.python(DEBIAN, source, env=environment(None))
    (worker,) = children_of(parent.pid)
    result = gpuprof("capture", "-p", parent.pid, "-d", 0.2, "-o", "capture.gpuprof")
    assert f"{worker} have no agent" in result.stderr
    inject(parent.pid)
    assert list(events_by_name(report("capture.gpuprof", "--by", "kernel"))) == ["in the worker"]


def test_a_worker_that_is_named_leaves_its_parents_cupti_alone(processes):
    job = Job(processes, None)
    job.captured("launch()", "--inject")
    child = job.value("os.fork() or __import__('time').sleep(999)")
    inject(child, "--memory")
    assert has_agent() and report("capture.gpuprof")["warnings"] == []
    assert status_of(child)["State"].startswith("S")


# Each checks its own results, and keeps floating-point state in registers.
TARGET = """
    import math, os, signal, sys, threading, time, zlib
    def busy(): return math.fsum(math.sqrt(i) * 1.5 for i in range(3000))
    def allocating(): return sum(len(bytearray(i * 37 % 200_000)) for i in range(300)) + zlib.crc32(zlib.compress(bytes(9999)))
    def sleeping():
        began = time.monotonic(); time.sleep(0.02)
        return time.monotonic() - began >= 0.02
    def loading(): return __import__("_ctypes").dlclose(__import__("_ctypes").dlopen("libexpatw.so.1")), busy()
    work, going = globals()[sys.argv[1]], [1]
    signal.signal(signal.SIGUSR1, lambda *_: going.clear())
    expected = work()
    print("ready", flush=True)
    while going: assert work() == expected
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == set()
    print("right")
"""


@pytest.mark.parametrize("injections", [20, pytest.param(200, marks=pytest.mark.long)])
@pytest.mark.timeout(900)
@pytest.mark.alone
def test_many_injections(processes, injections):
    choose = random.Random(injections)
    worked = 0
    for number in range(injections):
        kind = ["busy", "sleeping", "allocating", "loading", "stopped"][number % 5]
        target = processes.python(DEBIAN, TARGET, "busy" if kind == "stopped" else kind)
        if kind == "stopped":
            target.send_signal(signal.SIGSTOP)
            wait_until(lambda pid=target.pid: status_of(pid)["State"].startswith("T"))
        if number % 2:
            profiler = processes.start(gpuprof_command("capture", "-p", target.pid, "--inject", "-o", "killed.gpuprof"))
            # At once when the new thread is seen, or at any moment before or after.
            deadline = time.monotonic() + choose.uniform(0, 0.08)
            while time.monotonic() < deadline and (number % 4 == 1 or status_of(target.pid)["Threads"] == "1"):
                pass
            profiler.kill()
            profiler.wait()
        result = inject(target.pid, status=None)
        assert result.returncode == (3 if kind == "stopped" else 0), result.stderr
        worked += has_agent()
        target.send_signal(signal.SIGCONT)
        target.send_signal(signal.SIGUSR1)
        assert target.communicate()[0] == "right\n" and target.returncode == 0
    assert worked == injections * 4 // 5
