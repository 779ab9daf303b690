"""The agent never harms its job, and shares CUPTI politely."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import fakecuda
import pytest
from gpu_support import AGENT, KEEP_LAUNCHING, Job, environment, events_by_name, is_switched_off, tally, warnings_of
from support import DEBIAN, PROGRAMS, capture, children_of, gpuprof, interrupt, report, run, status_of, wait_until


def test_it_needs_libc_alone_and_exports_only_its_entry_points():
    assert gpuprof("agent-path").stdout == f"{AGENT}\n"
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", AGENT).stdout)
    assert set(needed) <= {"libc.so.6", "ld-linux-x86-64.so.2"}
    exported = {line.split()[-1] for line in run("nm", "-D", "--defined-only", AGENT).stdout.splitlines()}
    entries = {"InitializeInjection", "InitializeInjectionNvtx2", "gpuprof_agent_door", "gpuprof_agent_start"}
    assert exported == {*entries, "_ZN3c1022memoryProfilingEnabledEv"}


def test_a_process_without_cuda_gets_no_thread_and_no_descriptor():
    script = "import os; print(len(os.listdir('/proc/self/task')), os.listdir('/proc/self/fd'))"
    command = ["bash", "-c", f'{DEBIAN} -c "{script}"']
    assert run(command, env={**os.environ, "LD_PRELOAD": str(AGENT)}).stdout == run(command).stdout


def test_run_keeps_what_is_preloaded():
    variables = {**os.environ, "LD_PRELOAD": "libm.so.6"}
    for flags, expected in ([], f"libm.so.6:{AGENT}"), (["--no-agent"], "libm.so.6"):
        printed = gpuprof("run", flags, "--", "printenv", "LD_PRELOAD", env=variables).stdout
        assert printed.splitlines()[0] == expected


@pytest.mark.alone
def test_a_window_waits_for_an_agent_that_is_starting(processes, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(PROGRAMS / "libslow_listen.so"))
        job = Job(processes)
    assert events_by_name(job.captured("launch(count=3)")) == {"kernel": 3}


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"foreign_subscriber": True}, "another tool holds CUPTI"),
        ({"no_driver": True}, "cannot attach to the CUDA driver"),
        ({"cupti_version": 140000}, "does not know version 140000"),
        ({"cupti_version": 17}, "does not know version 17"),
    ],
)
def test_a_cupti_that_cannot_be_had_leaves_the_stacks(processes, settings, message):
    job = Job(processes, **settings)
    result = job.captured("import time; launch(); time.sleep(0.2)")
    assert message in warnings_of(result) and result["quality"]["samples"] > 0 and result["rows"] == []
    job.finish()


def test_without_cupti_it_says_so(processes, root):
    # The toolkit's own is hidden, if there is one.
    hide = 'for d in /usr/local/cuda*/; do mount -t tmpfs none "$d" 2>/dev/null; done; exec "$@"'
    job = Job(processes, cupti=None, prefix=["unshare", "-m", "sh", "-c", hide, "sh"])
    assert "CUPTI was not found" in warnings_of(job.captured("launch()"))


def test_cupti_is_loaded_if_the_job_has_not(processes, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fakecuda.cupti_library("13.5").parent))
    assert events_by_name(Job(processes, cupti=None).captured("launch()")) == {"kernel": 1}


def test_the_wheel_of_cupti_is_found_without_a_runtime(processes, folder):
    packages = folder / "site-packages"
    (packages / "nvidia/cu13/lib").mkdir(parents=True)
    (packages / "nvidia/cu13/lib/libcupti.so.13").symlink_to(fakecuda.cupti_library("13.5"))
    module = shutil.copy(PROGRAMS / "libcallbacks.so", packages)
    job = Job(processes, cupti=None)
    job.run(f"ctypes.CDLL({module!r})")
    assert events_by_name(job.captured("launch()")) == {"kernel": 1}
    assert "cupti-13.5" in Path(f"/proc/{job.pid}/maps").read_text()


def test_another_tool_in_the_injection_path_is_named(processes, monkeypatch):
    monkeypatch.setenv("CUDA_INJECTION64_PATH", "/opt/nsight/libToolsInjection64.so")
    assert "libToolsInjection64.so" in warnings_of(Job(processes).captured("launch()"))


def test_a_fatal_error_ends_the_events(processes):
    job = Job(processes)
    assert "fatal error" in warnings_of(job.captured("launch(); driver.fakecuda_fatal_error(); launch()"))
    assert events_by_name(job.captured("launch('again')")) == {"again": 1}


def test_a_second_capture_gets_stacks(processes):
    job = Job(processes)
    first = processes.profiler(job.pid, file="first.gpuprof")
    assert "serving another capture" in warnings_of(report(capture(job.pid)))
    job.run("launch()")
    interrupt(first)
    assert report("first.gpuprof")["quality"]["gpu_events"] == 1


@pytest.mark.alone
def test_kept_plus_dropped_is_sent_with_the_daemon_paused(processes, folder):
    job, daemon = Job(processes, kernel_ns=0), processes.daemon(folder)
    profiler = processes.profiler(job.pid, "--socket", daemon.socket, "--no-native")
    before = int(status_of(job.pid)["VmHWM"].split()[0])
    daemon.send_signal(signal.SIGSTOP)
    job.run("launch(count=1_000_000, microseconds=0); launch_graph('node', 10_000)")
    daemon.send_signal(signal.SIGCONT)
    interrupt(profiler)
    quality = report("capture.gpuprof")["quality"]
    assert quality["dropped_gpu_events"] > 0 and quality["gpu_events"] > 0
    assert quality["gpu_events"] + quality["dropped_gpu_events"] == job.value("count('traced')") == 1_010_000
    assert quality["host_events"] + quality["dropped_events"] - quality["dropped_gpu_events"] == 1_000_001
    assert int(status_of(job.pid)["VmHWM"].split()[0]) - before < 1_010_000 * 48 // 1024  # They were not hoarded.


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_the_job_outlives_its_daemon(processes, folder, end):
    job, daemon = Job(processes), processes.daemon(folder)
    processes.profiler(job.pid, "--socket", daemon.socket, "--no-native")
    job.begin("for _ in range(300): launch(count=1000)\nresult = count('kernels')")
    daemon.send_signal(end)
    assert job.result() == 300_000
    if end != signal.SIGSTOP:
        wait_until(lambda: is_switched_off(job))
        assert events_by_name(job.captured("launch('later')")) == {"later": 1}
    job.finish()


def test_forking_while_streaming(processes):
    job = Job(processes)
    job.run(KEEP_LAUNCHING)
    result = job.captured("""
        statuses = []
        for i in range(100):
            if not (child := os.fork()):
                clean = len(os.listdir("/proc/self/task")) == 1 and max(map(int, os.listdir("/proc/self/fd"))) < 100
                (ctypes.CDLL(None).exit if i % 2 else os._exit)(7 if clean else 1)
            launch("parent")
            statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """)
    assert job.value("statuses") == [7] * 100
    assert events_by_name(result)["parent"] == 100 and "without warning" not in warnings_of(result)


def test_a_child_forked_before_cuda_has_its_own_agent(folder):
    (folder / "job.py").write_text(
        "from fake_launcher import *\nchild = os.fork()\nlaunch('parent' if child else 'child')\nif child: os.wait()\n"
    )
    gpuprof("run", "-o", "job.gpuprof", "--", DEBIAN, "job.py", env=environment(None))
    assert events_by_name(report("job.gpuprof", "--by", "kernel")) == {"parent": 1, "child": 1}


@pytest.mark.parametrize("way_out", ["sys.exit(3)", "os._exit(3)"])
@pytest.mark.alone
def test_exiting_in_the_window(processes, way_out):
    job = Job(processes)
    profiler = processes.profiler(job.pid)
    job.run("launch()")
    wait_until(lambda: report("capture.gpuprof")["quality"]["gpu_events"])
    job.begin(KEEP_LAUNCHING + f"\n    launch('last', count=5000, microseconds=10); {way_out}")
    assert job.process.wait() == 3 and profiler.wait() == 0
    result = report("capture.gpuprof", "--by", "kernel")
    if way_out.startswith("sys"):
        assert events_by_name(result)["last"] == 5000 and tally()["finalizes"] == 0
    assert ("last events may be missing" in warnings_of(result)) == way_out.startswith("os")


def test_a_stopped_job_does_not_hold_up_the_capture(processes):
    job = Job(processes)
    profiler = processes.profiler(job.pid)
    job.process.send_signal(signal.SIGSTOP)
    assert "does not answer" in interrupt(profiler)[1]
    job.process.send_signal(signal.SIGCONT)
    assert events_by_name(job.captured("launch()")) == {"kernel": 1}


def test_a_job_that_closes_every_descriptor_keeps_its_own(processes):
    job = Job(processes)
    job.captured("""
        launch()
        os.closerange(3, 1024)
        reading, writing = os.pipe()
        for number in range(200, 210): os.dup2(writing, number)
        import time; time.sleep(0.3)
    """)
    assert job.value("[os.write(number, b'x') for number in range(200, 210)] and os.read(reading, 99)") == b"x" * 10
    wait_until(lambda: is_switched_off(job))


CALLER = """
import grpc, os, socket, sys, threading
endpoint = next(f"/proc/{sys.argv[1]}/fd/{n}" for n in os.listdir(f"/proc/{sys.argv[1]}/fd") if ".gpuprof-" in os.readlink(f"/proc/{sys.argv[1]}/fd/{n}"))
with socket.socket(socket.AF_UNIX) as raw:
    raw.connect(endpoint); raw.sendall(b"nonsense" * 100)
for method, request in ("Watch", b"\\x0a\\x10" + b"0" * 16), ("Watch", b"\\xff\\xff"), ("Other", b""):
    try:
        list(grpc.insecure_channel(f"unix:{endpoint}", [("grpc.use_local_subchannel_pool", 1)]).stream_stream(f"/gpuprof.v1.Agent/{method}")(iter([request]), timeout=60))
    except grpc.RpcError as error:
        print(error.code().name)
"""


def test_a_caller_without_the_token_is_refused(processes):
    job = Job(processes)
    wait_until(lambda: "ready" == report(capture(job.pid, "--no-agent", seconds=0.1))["processes"][0]["agent"])
    assert run(sys.executable, "-c", CALLER, job.pid).stdout.split() == ["PERMISSION_DENIED"] * 2 + ["UNIMPLEMENTED"]
    assert events_by_name(job.captured("launch()")) == {"kernel": 1}


def test_a_job_on_another_monotonic_clock(processes, root):
    job = Job(processes, "injection-path", prefix=["unshare", "--time", "--monotonic", 100_000, "--fork"])
    job.pid = children_of(job.pid)[0]
    job.captured("launch()")
    assert events_by_name(report("capture.gpuprof", "--by", "kernel", "--to", 1000)) == {"kernel": 1}
