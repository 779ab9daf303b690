"""test_aarch64.py runs these in the emulated machine, beside tests of the other folders."""

import mmap
import os
import platform
import shutil
import signal
from pathlib import Path

import interpreters
import pytest
from gpu_support import AGENT
from support import (
    AS_NOBODY,
    DEBIAN,
    PROGRAMS,
    SLEEPER,
    WORKLOADS,
    capture,
    dump,
    folded,
    function_names,
    gpuprof,
    gpuprof_command,
    interrupt,
    marked_line,
    names,
    report,
    run,
    stack_of,
    wait_asleep,
    wait_until,
)

EXCHANGE = Path("/exchange")
SAMPLERS = ["bpf", "ptrace"]

# The interpreter, libc, libm, zlib, the vDSO and a library that signs its return addresses, on three threads.
MIXED_WORK = f"""
    import ctypes, json, math, re, threading, time, zlib
    library, Callback = ctypes.CDLL("{PROGRAMS}/libcallbacks.so"), ctypes.CFUNCTYPE(None)
    def compute():
        json.loads(json.dumps([math.sin(i) * time.monotonic() for i in range(200)]))
        sorted(re.findall("[a-m]+", "the quick brown fox " * 100))
    def compress():
        while True: zlib.compress(bytes(range(256)) * 400); time.sleep(0.001)
    threading.Thread(target=compress).start()
    threading.Thread(target=threading.Event().wait).start()
    callback = Callback(compute)
    print("ready", flush=True)
    while True: library.first_hop(callback)
"""


def test_the_machine_is_what_it_should_be():
    assert platform.machine() == "aarch64"
    assert {"paca", "bti", "sve"} <= set(Path("/proc/cpuinfo").read_text().split())
    assert mmap.PAGESIZE == (16384 if "16k" in platform.release() else 4096)


@pytest.mark.parametrize("sampler_name", SAMPLERS)
def test_nearly_all_stacks_reach_the_root(processes, python, sampler_name):
    target = processes.python(python, MIXED_WORK)
    profiler = processes.profiler(target.pid, "--sampler", sampler_name, "-r", 1000, "--max-pause", 100)
    wait_until(lambda: report("capture.gpuprof")["quality"]["pauses"] >= 1000, pause=2)
    interrupt(profiler)
    quality = report("capture.gpuprof")["quality"]
    # The sleeping threads must not make up for the running ones.
    running = folded("capture.gpuprof", "--metric", "cpu")
    whole = {stack: time for stack, time in running.items() if not {"[unwind failed]", "[no native stack]"} & {*stack}}
    rooted = sum(whole.values())
    print(f"{rooted / sum(running.values()):.2%} of the CPU time;", quality)
    assert quality["sampler"] == sampler_name
    assert quality["native_rooted"] >= 0.99 * (quality["native"] + quality["native_missing"])
    assert rooted >= 0.99 * sum(running.values())
    for stack in map(function_names, whole):
        if "compute" in stack:
            assert stack.index("<module>") < stack.index("first_hop") < stack.index("compute")


def test_the_caller_of_a_sleeping_leaf_is_named_or_marked(processes):
    """syscall() leaves its return address in a register, which /proc does not show."""
    source = f"""
        import ctypes
        library = ctypes.CDLL("{PROGRAMS}/libregisters.so")
        print("ready", flush=True); library.call_sleeper()
    """
    target = processes.python(DEBIAN, source)
    wait_asleep(target.pid)
    (stack,) = folded(capture(target.pid, "--sampler", "bpf"))
    assert function_names(stack)[-3:] == ["call_sleeper", "sleep_in_leaf", "syscall"]
    stack = names(stack_of(dump(target.pid), target.pid))
    assert stack[-3:] == ["call_sleeper", "[gap]", "syscall"] and "[unwind failed]" not in stack


def test_yama_refuses_a_sibling_and_allows_a_child(processes):
    assert Path("/proc/sys/kernel/yama/ptrace_scope").read_text() == "1\n"
    target = processes.python([*AS_NOBODY, DEBIAN], SLEEPER)
    said = run(AS_NOBODY, gpuprof_command("dump", "-p", target.pid), status=1).stderr
    assert "Yama's ptrace_scope is 1" in said and "gpuprof run" in said
    job = [DEBIAN, "-c", "import time\ndef nap(): time.sleep(1)\nnap()"]
    run(AS_NOBODY, gpuprof_command("run", "--no-agent", "-o", "child.gpuprof", "--", job))
    assert any("nap" in function_names(stack) for stack in folded("child.gpuprof"))


def inject(pid):
    gpuprof("capture", "-p", pid, "--inject", "-d", "50ms", "-o", "capture.gpuprof")
    assert report("capture.gpuprof")["processes"][0]["agent"] == "ready"


@pytest.mark.parametrize("function", ["hold_vectors", "hold_scalable_vectors"])
def test_a_borrowed_thread_keeps_its_registers(processes, function):
    source = f"""
        import ctypes, signal
        library = ctypes.CDLL("{PROGRAMS}/libregisters.so")
        library.stop_on(signal.SIGUSR1)
        print("ready", flush=True); print(library.{function}())
    """
    target = processes.python(DEBIAN, source)
    inject(target.pid)
    target.send_signal(signal.SIGUSR1)
    assert target.communicate()[0] == "0\n"


# Each checks every result against its first.
SELF_CHECKING = """
    import math, select, signal, sys, threading, time, zlib
    def busy(): return math.fsum(math.sqrt(i) * 1.5 for i in range(3000))
    def allocating(): return sum(len(bytearray(i * 37 % 200_000)) for i in range(300)) + zlib.crc32(zlib.compress(bytes(9999)))
    def waits(wait):
        began = time.monotonic(); wait(0.02)
        return time.monotonic() - began >= 0.02
    def sleeping(): return waits(time.sleep)
    def locking(): return waits(threading.Event().wait)
    def selecting(): return waits(lambda seconds: select.select([], [], [], seconds))
    work, going = globals()[sys.argv[1]], [1]
    signal.signal(signal.SIGUSR1, lambda *_: going.clear())
    expected = work()
    print("ready", flush=True)
    while going: assert work() == expected
    assert expected and signal.pthread_sigmask(signal.SIG_BLOCK, []) == set()
    print("right")
"""


def test_injections_leave_the_result_unchanged(processes, python):
    """25 for each of the two interpreters."""
    for kind in ["busy", "allocating", "sleeping", "locking", "selecting"] * 5:
        target = processes.python(python, SELF_CHECKING, kind)
        inject(target.pid)
        target.send_signal(signal.SIGUSR1)
        assert target.communicate()[0] == "right\n" and target.returncode == 0


def test_a_relative_sleep_keeps_its_length(processes):
    source = """
        import ctypes, time
        libc = ctypes.CDLL(None)
        print("ready", flush=True)
        began = time.monotonic()
        print(libc.usleep(8_000_000), time.monotonic() - began)
    """
    target = processes.python(DEBIAN, source)
    run("sleep", 4)
    inject(target.pid)
    result, seconds = target.stdout.readline().split()
    # Started anew, it would last 12 s or more.
    assert result == "0" and 8 <= float(seconds) < 12


def test_an_injection_into_pytorch_finds_the_leak(processes):
    leaky, file = "tensor_leak.py", "capture.gpuprof"
    line = marked_line(leaky, "LEAK")
    target = processes.ready(interpreters.find("torch"), WORKLOADS / leaky, "--seconds", 0, "--steps", 1000)
    profiler = processes.profiler(target.pid, "--memory", "--inject", "-r", 20)

    def leaked():
        rows = report(file, "--by", "line", "--metric", "alloc")["rows"]
        return sum(row["self"] for row in rows if row["file"].endswith(leaky) and row["line"] == line)

    wait_until(lambda: report(file)["quality"]["memory_events"], pause=0.5)
    wait_until(lambda: leaked() >= 18 * (4 << 20), pause=1)
    interrupt(profiler)
    (leak,) = [finding for finding in report(file)["findings"] if finding["kind"] == "leak"]
    assert (leak["file"], leak["line"], leak["bytes"]) == (str(WORKLOADS / leaky), line, leaked())
    assert target.poll() is None


def test_captures_pass_between_the_cpus(processes):
    """The host compares each report with its own."""
    target = processes.python(DEBIAN, MIXED_WORK, env={**os.environ, "LD_PRELOAD": str(AGENT)})
    shutil.copy(capture(target.pid, "--inject", "--memory"), EXCHANGE / "aarch64.gpuprof")
    for file in EXCHANGE.glob("*.gpuprof"):
        file.with_suffix(".folded").write_text(gpuprof("export", file, "-f", "folded").stdout)
        file.with_suffix(".report").write_text(gpuprof("report", file, "--json").stdout)
    trace = EXCHANGE / "trace.json"
    trace.with_suffix(".report").write_text(gpuprof("report", trace, "--json").stdout)
