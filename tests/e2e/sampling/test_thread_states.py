"""Each sample says what its thread was doing."""

import re

import interpreters
import pytest
from support import (
    DEBIAN,
    WORKLOADS,
    capture,
    dump,
    folded,
    function_names,
    gpuprof,
    interrupt,
    line_share,
    report,
    stack_of,
    syscall,
    wait_until,
)

pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("sampler")]

MIXED = """
    import ctypes, os, select, threading, time
    def start(function): threading.Thread(target=function, name=function.__name__).start()
    def reader(): os.read(os.pipe()[0], 1)
    def poller(): select.epoll().poll()
    def waiter(): time.sleep(0.2)
    def holder(): print("ready", flush=True); ctypes.PyDLL(None).pause()
    for function in reader, poller: start(function)
    time.sleep(0.1)
    start(waiter)
    holder()
"""


@pytest.mark.parametrize("frames", ["--native", "--no-native"])
@pytest.mark.parametrize("name", interpreters.matrix(name for name in interpreters.ALL if not name.endswith("t")))
def test_blocked_waiting_and_holding(processes, name, frames):
    target = processes.python(interpreters.find(name), MIXED)
    dumped = wait_until(lambda: stack_of(found := dump(target.pid, frames), "waiter")["state"] == "gil_wait" and found)
    states = {
        thread: tuple(stack_of(dumped, thread)[key] for key in ("state", "syscall", "holds_gil"))
        for thread in ("reader", "poller", "waiter", "MainThread")
    }
    assert states == {
        "reader": ("blocked", "read", False),
        "poller": ("blocked", syscall("epoll_wait"), False),
        "waiter": ("gil_wait", "", False),
        "MainThread": ("blocked", syscall("pause"), True),
    }


@pytest.mark.parametrize("work", ["pass", "os.getppid()"])
def test_a_thread_that_is_waking_from_a_stop_is_not_blocked(processes, ptrace, work):
    target = processes.python(DEBIAN, f"import os\nprint('ready', flush=True)\nwhile True: {work}")
    (thread,) = report(capture(target.pid, "-r", 100_000, "--max-pause", 100), "--by", "thread")["rows"]
    assert [state["state"] for state in thread["states"]] == ["running"]


@pytest.mark.parametrize("flags", [["--native"], ["--no-native", "-r", 20_000]])
def test_metrics_follow_from_the_states(processes, flags):
    target = processes.python(
        DEBIAN,
        """
        import hashlib, threading, time
        def sleeper(): time.sleep(1000)
        def hasher(): hashlib.pbkdf2_hmac("sha256", b"", b"", 2**30)
        for function in sleeper, hasher: threading.Thread(target=function, name=function.__name__).start()
        time.sleep(0.1); print("ready", flush=True)
        while True: pass
        """,
    )
    file = capture(target.pid, *flags)
    threads = {
        m: {row["name"] for row in report(file, "--by", "thread", "--metric", m)["rows"]}
        for m in ("wall", "cpu", "gil")
    }
    assert threads == {
        "wall": {"MainThread", "hasher", "sleeper"},
        "cpu": {"MainThread", "hasher"},
        "gil": {"MainThread"},
    }
    assert len({row["self"] for row in report(file, "--by", "thread")["rows"]}) == 1


def test_a_sleeper_that_moves_is_followed(processes, python):
    """Its stack is reused while it sleeps, and must not outlive the sleep."""
    target = processes.python(
        python,
        """
        import threading, time
        def first(): time.sleep(0.02)
        def second(): time.sleep(0.02)
        def alternate():
            while True: first(); second()
        threading.Thread(target=alternate, name="sleeper").start()
        print("ready", flush=True)
        while True: pass
        """,
    )
    result = report(capture(target.pid, "--no-native", "-r", 5000), "--thread", "sleeper")
    shares = {row["name"]: row["total"] / result["total"] for row in result["rows"]}
    assert shares["first"] > 0.2 and shares["second"] > 0.2


def test_short_lived_threads_appear(processes, python):
    target = processes.python(
        python,
        """
        import time
        from concurrent.futures import ThreadPoolExecutor
        def task(): time.sleep(0.03)
        print("ready", flush=True); input()
        for number in range(20):
            with ThreadPoolExecutor(1, f"pool{number}") as pool: pool.submit(task)
        print("done", flush=True); input()
        """,
    )
    profiler = processes.profiler(target.pid, "-r", 500, "--max-pause", 100)
    target.stdin.write("\n")
    target.stdin.flush()
    target.stdout.readline()
    interrupt(profiler)
    stacks = folded("capture.gpuprof", "--threads", "--thread", "pool*")
    assert len({stack[1] for stack in stacks if "task" in function_names(stack)}) >= 15


def test_only_the_collecting_thread_is_in_gc(processes, python):
    target = processes.python(
        python,
        """
        import gc, threading
        heap = [[] for _ in range(300_000)]
        def collect():
            while True: gc.collect()
        gc.callbacks.append(lambda phase, info: None)
        threading.Thread(target=collect).start()
        print("ready", flush=True)
        while True: pass
        """,
    )
    in_gc = [
        function_names(stack) for stack in folded(capture(target.pid, "--no-native", "-r", 1000)) if "[gc]" in stack
    ]
    assert in_gc and all("collect" in stack for stack in in_gc)


def test_gil_hog_and_collections():
    job = gpuprof(
        "run", "-o", "job.gpuprof", "-r", 500, "--max-pause", 20, "--", DEBIAN, WORKLOADS / "gc_gil.py", "--seconds", 8
    )
    (main,) = report("job.gpuprof", "--by", "thread", "--thread", "MainThread")["rows"]
    assert max(main["states"], key=lambda state: state["value"])["state"] == "gil_wait"
    assert line_share(report("job.gpuprof", "--by", "line", "--thread", "MainThread"), "gc_gil.py", "VICTIM") > 0.7
    assert line_share(report("job.gpuprof", "--by", "line", "--metric", "gil"), "gc_gil.py", "HOG") > 0.4

    # The main thread collects only while it sets up and exits, which the program does not count.
    printed = float(re.search(r"total ([\d.]+) s", job.stdout)[1])
    stacks = folded("job.gpuprof", "--metric", "cpu", "--thread", "churn", "--thread", "hog")
    assert sum(value for stack, value in stacks.items() if "[gc]" in stack) / 1e6 == pytest.approx(printed, rel=0.2)
