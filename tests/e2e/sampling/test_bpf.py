"""The BPF sampler gives what ptrace gives, and stops nothing."""

import collections
import ctypes
import errno
import math
import os
import re
import struct
import subprocess
from pathlib import Path

import interpreters
import pytest
import support
import virtual_machine
from support import (
    DEBIAN,
    GPUPROF,
    HIGHEST_RATE,
    PROGRAMS,
    SLEEPER,
    SPINNER,
    WORKLOADS,
    capture,
    folded,
    function_names,
    report,
    status_of,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("bpf")


def test_it_is_the_default_and_stops_nothing(processes):
    target = processes.python(DEBIAN, SPINNER)
    sleeps = status_of(target.pid)["voluntary_ctxt_switches"]
    quality = report(capture(target.pid, *HIGHEST_RATE))["quality"]
    assert status_of(target.pid)["voluntary_ctxt_switches"] == sleeps
    assert (quality["sampler"], quality["stops"]) == ("bpf", 0) and quality["native_rooted"] > 100

    quality = report(capture(target.pid, "--sampler", "ptrace"))["quality"]
    assert status_of(target.pid)["voluntary_ctxt_switches"] != sleeps
    assert quality["sampler"] == "ptrace" and quality["stops"] == quality["pauses"] > 0
    quality = report(capture(target.pid, "--sampler", "bpf", "--no-native"))["quality"]
    assert (quality["sampler"], quality["pauses"]) == ("none", 0)


@pytest.mark.alone
def test_moving_stacks_are_whole(processes, python, keep_apart):
    target = processes.ready(python, WORKLOADS / "two_chains.py", "--seconds", 60)
    keep_apart(target.pid)
    file = capture(target.pid, "-r", 5000, "--max-pause", 100)
    possible = [["<module>", "steady"], *(["<module>", "churn", *(f"{c}{n}" for n in range(1, 9))] for c in "ab")]
    stacks = [function_names(stack) for stack in folded(file, "--no-native")]
    assert all(any(stack == whole[: len(stack)] for whole in possible) for stack in stacks), stacks
    assert any("a3" in stack for stack in stacks)
    assert report(file)["quality"]["pauses"] > 100


@pytest.mark.alone
def test_its_time_counts_against_the_pause_budget(processes, keep_apart):
    target = processes.python(DEBIAN, SPINNER)
    keep_apart(target.pid)
    result = report(capture(target.pid, "-r", 100_000, "--max-pause", 0.1, seconds=1))
    quality = result["quality"]
    assert quality["throttled"] > 0
    assert 0 < quality["paused_us"] <= 0.001 * result["duration_us"] + quality["longest_pause_us"] + 1


@pytest.mark.alone
def test_no_call_is_cut_short_or_restarted(processes, keep_apart):
    target = processes.python(
        DEBIAN,
        """
        import os, select, sys, threading
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.close(writer)
            while os.read(reader, 1 << 20): pass
            os._exit(0)
        block, short, writes = bytes(16 << 20), 0, 0
        print("ready", flush=True)
        while not select.select([sys.stdin], [], [], 0)[0]:
            short += os.write(writer, block) != len(block)
            writes += 1
        print(short, writes)
        """,
    )
    keep_apart(target.pid)
    quality = report(capture(target.pid, *HIGHEST_RATE, seconds=1))["quality"]
    short, writes = map(int, target.communicate("\n")[0].split())
    assert short == 0 < writes and quality["stops"] == 0 < quality["pauses"]


def test_a_job_under_a_debugger_has_native_stacks(processes):
    target = processes.python(DEBIAN, SPINNER)
    profiler = processes.profiler(target.pid, *HIGHEST_RATE, file="meanwhile.gpuprof")
    seize = f"    import ctypes; assert ctypes.CDLL(None).ptrace(0x4206, {target.pid}, None, None) == 0"
    debugger = processes.python(DEBIAN, seize + SLEEPER)
    support.interrupt(profiler)
    result = report(capture(target.pid))
    assert status_of(target.pid)["TracerPid"] == str(debugger.pid)
    assert result["warnings"] == [] and result["quality"]["native_rooted"] == result["quality"]["samples"] > 0


@pytest.mark.parametrize("name", interpreters.matrix(interpreters.since(11)))
@pytest.mark.alone
def test_a_stack_too_deep_to_copy_is_completed_or_marked(processes, name, keep_apart):
    target = processes.python(
        interpreters.find(name),
        f"""
        import ctypes, sys
        sys.setrecursionlimit(10_000)
        def descend(depth):
            if depth: return descend(depth - 1)
            spin_below = ctypes.CDLL("{PROGRAMS / "libcallbacks.so"}").spin_below
            print("ready", flush=True); spin_below(15)
        descend(5000)
        """,
    )
    wait_until(lambda: "native_spin" in support.names(support.stack_of(support.dump(target.pid), target.pid)))
    keep_apart(target.pid)
    file = capture(target.pid, "--max-pause", 100)
    whole = 0
    for stack, samples in folded(file, "--metric", "samples").items():
        counts = collections.Counter(function_names(stack))
        assert counts["descend"] == 5001 and stack[-1].startswith("native_spin")
        assert counts["spin_below"] == 16 or counts["[truncated]"]
        whole += samples * (not counts["[truncated]"])
    quality = report(file)["quality"]
    assert whole >= quality["samples"] - 1 and quality["pauses"] > 0


def test_code_that_is_replaced_at_once_never_gets_another_name(processes, python):
    target = processes.python(
        python,
        """
        codes = [compile(f"for _ in range(60): pass", name, "exec") for name in ("one.py", "two.py")]
        def run_one(): exec(codes[0].replace())
        def run_two(): exec(codes[1].replace())
        print("ready", flush=True)
        while True: run_one(); run_two()
        """,
    )
    stacks = [";".join(stack) for stack in folded(capture(target.pid, "-r", 5000, "--max-pause", 100), "--no-native")]
    assert any("run_one" in stack for stack in stacks)
    assert [stack for stack in stacks if re.search(r"run_one.*two\.py|run_two.*one\.py", stack)] == []


def exists_in_kernel(command, number):
    answer = ctypes.CDLL(None, use_errno=True).syscall(321, command, struct.pack("III", number, 0, 0), 12)
    if answer >= 0:
        os.close(answer)
    else:
        assert ctypes.get_errno() == errno.ENOENT
    return answer >= 0


def test_nothing_stays_loaded_after_a_kill(processes, root):
    profiler = processes.profiler(processes.python(DEBIAN, SPINNER).pid)
    held = subprocess.run(
        ["grep", "-rshE", "^(prog|map)_id", f"/proc/{profiler.pid}/fdinfo"], capture_output=True, text=True
    )
    get_fd_by_id = {"prog_id:": 13, "map_id:": 14}
    loaded = [(get_fd_by_id[kind], int(number)) for kind, number in map(str.split, held.stdout.splitlines())]
    assert len(loaded) >= 3 and all(exists_in_kernel(*one) for one in loaded)
    profiler.kill()
    profiler.wait()
    wait_until(lambda: not any(exists_in_kernel(*one) for one in loaded))


def test_a_profiler_in_a_pid_namespace_finds_its_threads(folder, root):
    Path("job.py").write_text("def spin():\n    while True: pass\nspin()\n")
    script = f"{DEBIAN} job.py & {GPUPROF} capture --no-daemon --delay 0.3 -d 0.3 -o inside.gpuprof -p $!"
    support.run("unshare", "-pf", "--mount-proc", "sh", "-c", script)
    quality = report("inside.gpuprof")["quality"]
    assert quality["sampler"] == "bpf" and quality["native_rooted"] == quality["samples"] > 0


def shares_of(file):
    """Each function's, of the samples of all threads; and how many ticks there were."""
    result = report(file, "--limit", 0, "--no-native")
    shares = {(row["name"], row["file"], row["line"]): row["total"] / result["total"] for row in result["rows"]}
    return shares, result["quality"]["ticks"]


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    "name, workload",
    [
        ("debian", ["two_chains.py", "--seconds", 60]),
        long("debian", ["deep_threads.py", "--seconds", 60, "--idle-threads", 2]),
        long("debian", ["gc_gil.py", "--seconds", 60]),
        long("debian", ["gpu_host.py", "--ranks", 2, "--spinning", 1]),
        long("debian", ["three_phases.py", 0.02]),
        long("torch", ["train_transformer.py", "--seconds", 60]),
        long("torch", ["slow_loader.py", "--seconds", 60]),
        long("torch", ["tensor_leak.py", "--seconds", 60]),
    ],
)
@pytest.mark.alone
def test_the_two_samplers_agree(processes, folder, monkeypatch, name, workload):
    """Over the same seconds, through one daemon, which keeps either from seeing the other's stops."""
    monkeypatch.setenv("PYTHONPATH", str(WORKLOADS / "site"))
    target, daemon = (
        processes.ready(interpreters.find(name), WORKLOADS / workload[0], workload[1:]),
        processes.daemon(folder),
    )
    flags = ["-p", target.pid, "--socket", daemon.socket, "-r", 400, "--max-pause", 50, "--start-at", "+1s", "-d", 3]
    profilers = [
        processes.start(support.gpuprof_command("capture", flags, "--sampler", kind, "-o", kind))
        for kind in ("bpf", "ptrace")
    ]
    assert [profiler.wait() for profiler in profilers] == [0, 0]
    (ours, ticks), (theirs, other_ticks) = shares_of("bpf"), shares_of("ptrace")
    for function in {*ours, *theirs}:
        share = max((ours.get(function, 0) + theirs.get(function, 0)) / 2, 0.01)
        noise = math.sqrt(share * max(1 - share, 0.01) * (1 / ticks + 1 / other_ticks))
        assert abs(ours.get(function, 0) - theirs.get(function, 0)) <= 5 * noise, (function, ticks, other_ticks)
    quality = report("bpf")["quality"]
    assert quality["native_rooted"] >= 0.99 * quality["samples"] > 0


@pytest.mark.long
@pytest.mark.alone
def test_it_runs_on_debians_own_kernel(folder):
    Path("job.py").write_text("def spin():\n    while True: pass\nprint(flush=True)\nspin()\n")
    script = """
        import os, subprocess
        job = subprocess.Popen(["/usr/bin/python3", "/job.py"], stdout=subprocess.PIPE)
        job.stdout.readline()
        print("kernel", os.uname().release, flush=True)
        flags = ["--no-daemon", "--sampler", "bpf", "--max-pause", "100", "-p", str(job.pid), "-d", "3", "-o", "/capture"]
        subprocess.run(["/gpuprof", "capture", *flags, "--verbose"])
    """
    printed = virtual_machine.run_as_init(script, {"/gpuprof": GPUPROF, "/job.py": folder / "job.py"})
    assert "kernel 6.1." in printed and "spin (job.py:2)" in printed, printed
    assert re.search(r"longest pause [1-9].*100.0% reach the root.*sampler: bpf", printed, re.DOTALL), printed
