"""Whatever happens to the profiler, a target that it stops goes on as if it were not there."""

import os
import random
import signal
import time

import pytest
from support import (
    DEBIAN,
    HIGHEST_RATE,
    PROGRAMS,
    SPINNER,
    capture,
    interrupt,
    report,
    status_of,
    syscall,
    wait_asleep,
    wait_for_samples,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("ptrace")

METERED = f"""
    import ctypes, sys, threading, zlib
    meter = ctypes.CDLL("{PROGRAMS / "libharm_meter.so"}")
    meter.count_signals()
    wrong = 0
    def compute():
        global wrong
        def result(): return sum(i * 0.1 for i in range(2000)), zlib.crc32(bytes(range(256)) * 400)
        expected = result()
        while True: wrong += result() != expected
    for name in sys.argv[1:]:
        threading.Thread(target=globals().get(name) or getattr(meter, name), name=name).start()
    print("ready", flush=True)
    for _ in sys.stdin: print(meter.signals(), meter.harms(), meter.rounds(), wrong, flush=True)
"""


def readings(target):
    target.stdin.write("\n")
    target.stdin.flush()
    return dict(zip(["signals", "harms", "rounds", "wrong"], map(int, target.stdout.readline().split()), strict=True))


def assert_free(pid):
    for tid in os.listdir(f"/proc/{pid}/task"):
        status = status_of(pid, tid)
        assert status["TracerPid"] == "0" and status["State"][0] in "RSD", status


@pytest.mark.parametrize("times", [45, pytest.param(500, marks=pytest.mark.long)])
def test_ending_the_profiler_at_random_moments(processes, times):
    target = processes.python(DEBIAN, METERED, "compute", "compute")
    rng, sent = random.Random(times), 0
    for number in range(times):
        profiler = processes.profiler(target.pid, *HIGHEST_RATE)
        # Signals are under way at the very moment, since a stop can intercept one.
        end = time.monotonic() + rng.uniform(0, 0.05)
        while time.monotonic() < end:
            target.send_signal(signal.SIGRTMIN)
            sent += 1
            time.sleep(0.0001)
        profiler.send_signal([signal.SIGINT, signal.SIGTERM, signal.SIGKILL][number % 3])
        profiler.communicate()
        assert_free(target.pid)
    wait_until(lambda: readings(target)["signals"] >= sent)
    assert readings(target) == {"signals": sent, "harms": 0, "rounds": 0, "wrong": 0}


def test_ctrl_z_on_the_profiler(processes):
    target = processes.python(DEBIAN, SPINNER)
    profiler = processes.profiler(target.pid, *HIGHEST_RATE)
    for number in range(40):
        profiler.send_signal(signal.SIGTSTP)
        os.waitid(os.P_PID, profiler.pid, os.WSTOPPED)
        assert_free(target.pid)
        time.sleep(0.5 if number == 0 else 0)
        profiler.send_signal(signal.SIGCONT)
        time.sleep(0.01)
    interrupt(profiler)
    quality = report("capture.gpuprof")["quality"]
    assert quality["pauses"] > 0 and quality["unsampled_us"] >= 450_000


def test_no_signal_is_lost_or_added(processes):
    target = processes.python(DEBIAN, METERED, "compute")
    profiler = processes.profiler(target.pid, *HIGHEST_RATE)
    (worker,) = set(map(int, os.listdir(f"/proc/{target.pid}/task"))) - {target.pid}
    for number in range(20_000):
        os.kill(worker if number % 2 else target.pid, signal.SIGRTMIN)
        if number % 10 == 0:
            time.sleep(0.0001)
    interrupt(profiler)
    wait_until(lambda: readings(target)["signals"] >= 20_000)
    assert readings(target)["signals"] == 20_000
    assert report("capture.gpuprof")["quality"]["pauses"] > 0


def test_a_stopped_job_stays_stopped(processes):
    target = processes.python(DEBIAN, SPINNER)
    profiler = processes.profiler(target.pid, *HIGHEST_RATE)
    for _ in range(50):
        target.send_signal(signal.SIGCONT)
        time.sleep(0.003)
        target.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_of(target.pid)["State"].startswith("T"))
        time.sleep(0.003)
        assert status_of(target.pid)["State"][0] in "Tt"
    interrupt(profiler)

    (thread,) = report(capture(target.pid), "--by", "thread")["rows"]
    assert [state["state"] for state in thread["states"]] == ["stopped"]
    assert status_of(target.pid)["State"].startswith("T")


@pytest.mark.alone
def test_blocked_calls_are_left_alone(processes):
    target = processes.python(
        DEBIAN, METERED, "block_in_epoll", "block_in_recv", "block_in_sigtimedwait", "block_in_write"
    )
    time.sleep(0.1)
    for tid in os.listdir(f"/proc/{target.pid}/task"):
        wait_asleep(target.pid, tid)
    result = report(capture(target.pid, *HIGHEST_RATE), "--by", "thread")
    assert readings(target)["harms"] == 0
    assert {state["syscall"] for row in result["rows"] for state in row["states"]} == {
        "read",
        syscall("epoll_wait"),
        "recvfrom",
        "rt_sigtimedwait",
        "write",
    }
    assert result["quality"]["pauses"] == 0
    assert result["quality"]["native_rooted"] == result["quality"]["samples"] > 0


@pytest.mark.alone
def test_a_call_entered_during_a_stop_is_restarted(processes):
    target = processes.python(DEBIAN, METERED, "alternate_work_and_epoll")
    quality = report(capture(target.pid, *HIGHEST_RATE, seconds=3))["quality"]
    found = readings(target)
    assert found["harms"] == 0
    assert found["rounds"] > 100 and quality["pauses"] > 100


def test_uninterruptible_sleep_holds_nothing_up(processes):
    target = processes.python(
        DEBIAN,
        f"""
        import ctypes
        sleep = ctypes.CDLL("{PROGRAMS / "libcallbacks.so"}").sleep_uninterruptibly
        print("ready", flush=True); sleep()
        """,
    )
    wait_until(lambda: status_of(target.pid)["State"].startswith("D"))
    result = report(capture(target.pid), "--by", "thread")
    # Its vfork() child shares its memory, but is no Python process.
    assert [[state["syscall"] for state in row["states"]] for row in result["rows"]] == [[syscall("vfork")]]
    assert_free(target.pid)


def test_threads_and_processes_that_end_during_a_stop(processes):
    target = processes.python(
        DEBIAN,
        """
        import os, threading
        print("ready", flush=True); input()
        for _ in range(3000):
            thread = threading.Thread(target=sum, args=[range(3000)]); thread.start(); thread.join()
        for number in range(30):
            if (pid := os.fork()) == 0:
                sum(range(2_000_000))
                if number % 2: os._exit(number)
                threading.Thread(target=os.execv, args=["/bin/sh", ["sh", "-c", f"exit {number}"]]).start()
                while True: pass
            assert os.waitstatus_to_exitcode(os.wait()[1]) == number
        print("done")
        """,
    )
    profiler = processes.profiler(target.pid, *HIGHEST_RATE)
    wait_for_samples()
    assert target.communicate("\n", timeout=100)[0] == "done\n"
    assert profiler.wait() == 0


@pytest.mark.alone
def test_pauses_keep_to_their_budget(processes):
    target = processes.python(DEBIAN, SPINNER)
    result = report(capture(target.pid, "-r", 100_000, "--max-pause", 1, seconds=1))
    quality = result["quality"]
    assert quality["throttled"] > 0
    assert quality["paused_us"] <= 0.01 * result["duration_us"] + quality["longest_pause_us"] + 1


def test_a_window_that_ends_between_rare_samples_keeps_its_length(processes):
    target = processes.python(DEBIAN, SPINNER)
    result = report(capture(target.pid, "--max-pause", 0.01, seconds=0.3))
    assert result["duration_us"] >= 300_000
    assert abs(result["total"] + result["quality"]["unsampled_us"] - result["duration_us"]) <= 2
