"""Each process's use of CPUs and memory, and the findings from it."""

import os
import time
from pathlib import Path

import interpreters
import pytest
from cgroups import Cgroup
from chunks import chunks
from support import (
    DEBIAN,
    FORMAT_1_CAPTURE,
    ROOT,
    SLEEPER,
    SPINNER,
    capture,
    children_of,
    gpuprof,
    interrupt,
    report,
    wait_until,
)

CASES = ROOT / "tests/cases"
MIB = 1 << 20
KEYS = ["rss_bytes", "private_bytes", "cpu_us", "queued_us", "throttled_us"]


def kinds(found):
    return [finding["kind"] for finding in found["findings"]]


def accounts(pid):
    """The kernel's own microseconds on a CPU and in the queue."""
    return [int(word) // 1000 for word in Path(f"/proc/{pid}/schedstat").read_text().split()[:2]]


def test_the_figures_are_the_kernels(processes):
    source = """
        import os, time
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        shared = b"x" * (96 << 20)
        if os.fork() == 0:
            own = b"x" * (32 << 20)
            print("ready", flush=True)
        os.read(0, 1)
        while time.process_time() < 0.35: pass
        print("done", flush=True)
        time.sleep(1000)
    """
    target = processes.python(DEBIAN, source)
    pids = [target.pid, *children_of(target.pid)]
    profiler = processes.profiler(target.pid, "--no-native")
    wait_until(lambda: [bool(one["usage"]) for one in report("capture.gpuprof")["processes"]] == [True, True])
    before = [accounts(pid) for pid in pids]
    print(".", file=target.stdin, flush=True)
    assert [target.stdout.readline() for _ in pids] == ["done\n"] * 2
    time.sleep(0.5)
    interrupt(profiler)

    found = {one["pid"]: one for one in report("capture.gpuprof")["processes"]}
    for pid, (cpu, queued) in zip(pids, before, strict=True):
        assert found[pid]["cpu_us"] == pytest.approx(accounts(pid)[0] - cpu, abs=5000)
        assert found[pid]["queued_us"] == pytest.approx(accounts(pid)[1] - queued, abs=5000, rel=0.1)
        assert (found[pid]["threads"], found[pid]["cpus"]) == (1, 1)
    child = found[pids[1]]
    assert child["rss_bytes"] == pytest.approx(136 * MIB, abs=8 * MIB)
    assert child["private_bytes"] == pytest.approx(35 * MIB, abs=3 * MIB)


def test_time_ranges_divide_the_time(processes):
    file = capture(processes.python(DEBIAN, SPINNER).pid, "--no-native", seconds=0.8)
    whole, first, second = (report(file, flags)["processes"][0] for flags in ([], ["--to", 0.5], ["--from", 0.5]))
    assert first["usage"][-1]["time_us"] == second["usage"][0]["time_us"] == 500_000
    assert 0 < second["cpu_us"] < whole["cpu_us"]
    assert first["cpu_us"] + second["cpu_us"] == pytest.approx(whole["cpu_us"], abs=2)


def test_an_older_capture_has_no_figures():
    file = FORMAT_1_CAPTURE
    assert {process[key] for process in report(file)["processes"] for key in KEYS} == {None}
    assert "resident" not in gpuprof("report", file).stdout


def test_a_process_too_large_for_the_budget_is_not_counted(processes):
    pid = processes.python(
        DEBIAN, "kept = b'x' * (200 << 20)\n" + "import time\nprint('ready', flush=True)\ntime.sleep(1000)"
    ).pid
    assert report(capture(pid, "--no-native"))["processes"][0]["private_bytes"] > 200 * MIB
    (process,) = report(capture(pid, "--no-native", "--max-pause", 0.01))["processes"]
    assert process["private_bytes"] is None
    assert process["rss_bytes"] > 200 * MIB


def test_a_quota_is_found_and_raising_it_helps(processes):
    pid = processes.python(DEBIAN, SPINNER).pid
    with Cgroup("cpu", pid) as cgroup:
        cgroup.limit_cpu(0.05)
        found = report(capture(pid, "--no-native", seconds=1.5))
        assert kinds(found) == ["cpu_starved"]
        assert "quota of 0.05 CPUs" in found["findings"][0]["text"]
        assert found["processes"][0]["cpu_quota"] == 0.05
        assert found["processes"][0]["throttled_us"] > found["processes"][0]["cpu_us"]

        cgroup.limit_cpu(1.5)
        found = report(capture(pid, "--no-native", seconds=1))
        assert kinds(found) == []
        assert found["processes"][0]["throttled_us"] < 100_000


def test_a_quota_that_is_never_reached_is_no_finding(processes):
    pid = processes.python(DEBIAN, SLEEPER).pid
    with Cgroup("cpu", pid) as cgroup:
        cgroup.limit_cpu(0.05)
        found = report(capture(pid, "--no-native", seconds=1))
    assert (kinds(found), found["processes"][0]["throttled_us"]) == ([], 0)


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.parametrize(
    ("before", "after", "advice"),
    [
        (["openmp", 8], ["openmp", 1], "OMP_NUM_THREADS"),
        (["pinned", 1], ["pinned", 2], "Widen the affinity"),
        (["blas", 2], ["blas", 2], "OPENBLAS_NUM_THREADS=1"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_following_the_advice_shortens_the_queue(processes, before, after, advice):
    def diagnose(arguments, **variables):
        job = processes.ready(interpreters.find("torch"), CASES / "cpu_use.py", arguments, env=os.environ | variables)
        found = report(capture(job.pid, seconds=2))
        processes.end_all()
        return found, sum(process["queued_us"] for process in found["processes"])

    found, queued = diagnose(before)
    assert kinds(found) == ["cpu_starved"]
    assert advice in found["findings"][0]["advice"]
    found, queued_after = diagnose(after, OPENBLAS_NUM_THREADS="1")
    assert kinds(found) == []
    assert queued_after < queued / 2


def after_steps(processes, mode, steps):
    """The report of forked_memory.py, and by how much its workers' private memory grew."""
    job = processes.ready(DEBIAN, CASES / "forked_memory.py", mode)
    profiler = processes.profiler(job.pid, "--no-native")
    for _ in range(steps):
        job.stdout.readline()
    interrupt(profiler)
    processes.end_all()
    found = report("capture.gpuprof")
    counts = [process["page_counts"] for process in found["processes"] if process["parent_pid"] == job.pid]
    return found, sum(series[-1]["private_bytes"] - series[0]["private_bytes"] for series in counts)


@pytest.mark.parametrize(
    ("before", "after", "steps", "advice"),
    [
        ("objects", "arrays", 300, "NumPy arrays"),
        pytest.param("collector", "frozen", 400, "gc.freeze()", marks=pytest.mark.long),
    ],
)
def test_copy_on_write_stops_with_the_advice(processes, before, after, steps, advice):
    found, growth = after_steps(processes, before, steps)
    assert kinds(found) == ["copy_on_write"]
    assert advice in found["findings"][0]["advice"]
    assert 32 * MIB < found["findings"][0]["bytes"] <= growth
    found, growth = after_steps(processes, after, steps)
    assert kinds(found) == []
    assert growth < 8 * MIB


def test_workers_that_allocate_get_a_note_and_no_finding(processes):
    found, growth = after_steps(processes, "own", 260)
    assert growth > 64 * MIB
    assert kinds(found) == []
    assert ["--memory" in warning["fix"] for warning in found["warnings"]] == [True]
    assert "growing" in gpuprof("report", "capture.gpuprof").stdout


def test_a_capture_that_is_cut_to_steps_keeps_their_share_and_their_source(processes):
    source = """
        import time
        def step():
            time.sleep(0.1)
        print("ready", flush=True)
        while True:
            step(); time.sleep(0.1)
    """
    pid = processes.python(DEBIAN, source).pid
    gpuprof("capture", "-p", pid, "--no-native", "--iterations", 3, "--step-function", "step", "-o", "cut.gpuprof")
    found = report("cut.gpuprof")
    readings = found["processes"][0]["usage"]
    assert (readings[0]["time_us"], readings[-1]["time_us"]) == (0, found["duration_us"])
    assert any("    time.sleep(0.1)" in source.text for chunk in chunks("cut.gpuprof") for source in chunk.sources)
