"""Threads that have not run are skipped, and that changes nothing in the profile."""

import json
import re
import signal
from pathlib import Path

import pytest
from support import (
    DEBIAN,
    SPINNER,
    WORKLOADS,
    folded,
    function_names,
    gpuprof,
    gpuprof_command,
    interrupt,
    report,
    run,
    wait_for_samples,
    wait_still,
    wait_until,
)


@pytest.mark.parametrize("flags", [[], ["--sampler", "ptrace"], ["--no-native"]])
@pytest.mark.alone
def test_a_thread_that_wakes_briefly_gets_its_true_share(processes, root, flags):
    target = processes.python(
        DEBIAN,
        """
        import json, select, sys, threading, time
        threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
        def work(until):
            while (now := time.monotonic()) < until: pass
            return now
        def rest(): return select.select([sys.stdin], [], [], 0.098)[0]
        print("ready", flush=True)
        began, worked = time.monotonic(), 0
        while not rest():
            start = time.monotonic()
            worked += work(start + 0.002) - start
        print(worked / (time.monotonic() - began))
        """,
    )
    command = gpuprof_command("capture", "-p", target.pid, "-d", 3, "-r", 2000, "--max-pause", 100, flags, "-o", "out")
    # Beside any other work, even at idle priority, a sampler that has just stopped a thread can wait longer for its
    # CPU than a burst lasts.
    run("chrt", "--fifo", 1, command)
    result = report("out", "--thread", "main")
    share = next(row["total"] for row in result["rows"] if row["name"] == "work") / result["total"]
    assert share == pytest.approx(json.loads(target.communicate("\n")[0]), rel=0.2)


@pytest.mark.parametrize("beside", ["time.sleep(1000)", "hashlib.pbkdf2_hmac('sha256', b'', b'', 2**30)"])
def test_what_a_resting_thread_does_on_waking_is_seen(processes, beside):
    target = processes.python(
        DEBIAN,
        f"""
        import hashlib, threading, time
        threading.Thread(target=lambda: {beside}, daemon=True).start()
        def newborn(): time.sleep(1000)
        def afterwards(): input()
        print("ready", flush=True); input()
        threading.current_thread().name = "woken"
        threading.Thread(target=newborn, name="late", daemon=True).start()
        afterwards()
        """,
    )
    wait_still(target.pid)
    profiler = processes.profiler(target.pid)
    wait_for_samples()
    print(file=target.stdin, flush=True)

    def is_seen():
        stacks = [" ".join(stack) for stack in folded("capture.gpuprof", "--threads")]
        return all(
            any(re.search(wanted, stack) for stack in stacks) for wanted in ("woken.*afterwards", "late.*newborn")
        )

    wait_until(is_seen, pause=0.2)
    target.communicate("\n")
    assert profiler.wait() == 0


def test_a_resting_job_that_is_stopped_is_shown_so(processes):
    target = processes.python(DEBIAN, "print('ready', flush=True); input()")
    wait_still(target.pid)
    processes.profiler(target.pid)
    wait_for_samples()
    target.send_signal(signal.SIGSTOP)

    def states():
        rows = report("capture.gpuprof", "--by", "thread")["rows"]
        return {state["state"] for row in rows for state in row["states"]}

    wait_until(lambda: {"blocked", "stopped"} <= states(), pause=0.2)


def test_sleeping_threads_are_not_read_again(processes):
    host = processes.ready(DEBIAN, WORKLOADS / "gpu_host.py", "--ranks", 2, "--seconds", 900)
    profiler = processes.profiler(host.pid)
    tasks = Path(f"/proc/{profiler.pid}/task")
    (sampler,) = [task for task in tasks.iterdir() if (task / "comm").read_text() == "sampler\n"]

    def reads_and_ticks():
        ticks = report("capture.gpuprof")["quality"]["ticks"]
        return int(re.search(r"syscr: (\d+)", (sampler / "io").read_text())[1]), ticks

    reads, ticks = wait_until(lambda: (found := reads_and_ticks())[1] > 50 and found, pause=0.2)
    later_reads, later_ticks = wait_until(lambda: (found := reads_and_ticks())[1] > ticks + 200 and found, pause=0.2)
    interrupt(profiler)
    assert (later_reads - reads) / (later_ticks - ticks) < 14, "a tenth of its 137 threads"
    assert all("descend" in function_names(stack) for stack in folded("capture.gpuprof", "--rank", 1))


def test_the_cpu_budget_lowers_the_rate_and_says_so(processes):
    target = processes.python(DEBIAN, SPINNER)
    said = gpuprof("capture", "-p", target.pid, "-d", 1, "-r", 50_000, "--max-pause", 100, "--max-cpu", 2, "-o", "out")
    quality = report("out")["quality"]
    assert f"{quality['cpu_throttled']} put off by --max-cpu" in said.stdout
    assert quality["cpu_throttled"] > quality["ticks"] / 2 and quality["throttled"] == 0
