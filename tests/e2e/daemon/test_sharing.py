"""Several captures of one process, in one daemon."""

import os
import signal
import time
from pathlib import Path

import pytest
from gpu_support import Job, events_by_name, warnings_of
from support import DEBIAN, SPINNER, TIMEOUT, folded, gpuprof_command, interrupt, report, wait_until

ALLOCATE = "assert driver.cuMemAlloc_v2(ctypes.byref(u64()), u64(1 << 20)) == 0"


@pytest.fixture
def daemon(processes, folder):
    return processes.daemon(folder)


@pytest.fixture
def begin(processes, daemon):
    return lambda pid, file, *flags: processes.profiler(pid, "--socket", daemon.socket, *flags, file=file)


@pytest.fixture
def at_once(processes, daemon):
    """Starts a capture for each list of flags, into the files 0, 1 and so on."""

    def start(pid, *flag_lists):
        common = ["-p", pid, "-d", "unlimited", "--socket", daemon.socket]
        files = [Path(str(number)) for number in range(len(flag_lists))]
        started = [
            processes.start(gpuprof_command("capture", common, "-o", file, flags))
            for file, flags in zip(files, flag_lists, strict=True)
        ]
        wait_until(lambda: all(file.exists() and file.stat().st_size > 0 for file in files))
        return started

    return start


def kernels(file):
    return events_by_name(report(file, "--by", "kernel"))


@pytest.mark.alone
def test_together_they_keep_to_the_largest_budget(processes, at_once, sampler, keep_apart):
    target = processes.python(DEBIAN, SPINNER)
    keep_apart(target.pid)
    began = time.monotonic()
    profilers = at_once(target.pid, *(["-r", 20_000, "--max-pause", percent] for percent in (1, 1, 1, 1, 0.5)))
    # Long enough that the time in which fewer ran, or one slow stop, would not hide five budgets.
    time.sleep(4)
    for profiler in profilers:
        profiler.send_signal(signal.SIGINT)
    assert [profiler.wait(TIMEOUT) for profiler in profilers] == [0] * 5
    budget_us = 0.01 * (time.monotonic() - began) * 1e6
    qualities = [report(file)["quality"] for file in "01234"]
    assert all(quality["pauses"] > 0 for quality in qualities)
    # Each may end before it has paid for its last pause.
    assert sum(quality["paused_us"] - quality["longest_pause_us"] for quality in qualities) <= budget_us


@pytest.mark.alone
def test_they_do_not_spoil_each_others_stacks(processes, at_once, ptrace):
    target = processes.python(DEBIAN, SPINNER)
    profilers = at_once(target.pid, *[["-r", 5000, "--max-pause", 100]] * 3)
    wait_until(lambda: all(report(file)["quality"]["pauses"] > 100 for file in "012"))
    for file, profiler in zip("012", profilers, strict=True):
        interrupt(profiler)
        result = report(file, "--by", "thread")
        assert "tracing it" not in warnings_of(result)
        (thread,) = result["rows"]
        assert [state["state"] for state in thread["states"]] == ["running"]


def test_each_has_the_events_of_its_own_window(processes, begin):
    job = Job(processes)
    job.run("def step(name): launch(name, count=10); launch('always'); synchronize()")
    first = begin(job.pid, "first")
    job.run("step('before')")
    second = begin(job.pid, "second")
    job.run("step('both')")
    interrupt(first)
    job.run("step('after')")
    interrupt(second)

    assert kernels("first") == {"before": 10, "both": 10, "always": 2}
    assert kernels("second") == {"both": 10, "after": 10, "always": 2}
    assert {"step (commands:1)" in stack for stack in folded("second", "--metric", "gpu")} == {True}
    assert [gpu["name"] for gpu in report("second")["gpus"]] == ["Fake GPU"]
    assert warnings_of(report("first")) == ""
    assert events_by_name(job.captured("launch('alone')")) == {"alone": 1}


def test_a_latecomer_after_the_agents_tables_have_started_anew(processes, begin):
    job = Job(processes)
    first = begin(job.pid, "first")
    job.run("import time\nfor i in range(100): launch(f'{i}' + 'x' * 30_000); synchronize(); time.sleep(0.01)")
    job.run("def step(): launch('small'); synchronize()\nstep()")
    second = begin(job.pid, "second")
    job.run("step()")
    interrupt(second)
    interrupt(first)
    assert (kernels("second"), kernels("first")["small"], warnings_of(report("second"))) == ({"small": 1}, 2, "")


@pytest.mark.alone
def test_each_accounts_for_a_flood(processes, at_once):
    job = Job(processes, kernel_ns=0)
    profilers = at_once(job.pid, ["--no-native"], ["--no-native"])
    job.run("launch(count=300_000, microseconds=0); synchronize()")
    for file, profiler in zip("01", profilers, strict=True):
        interrupt(profiler)
        result = report(file)
        quality = result["quality"]
        if "may be missing" not in warnings_of(result) or file == "1":
            assert quality["gpu_events"] + quality["dropped_gpu_events"] == 300_000


def test_each_gets_what_it_asked_for_or_is_told(processes, begin):
    job = Job(processes)
    for flags in ("--memory", "--native-events"), ():
        first = begin(job.pid, "first", *flags)
        rich, plain = begin(job.pid, "rich", "--memory", "--native-events"), begin(job.pid, "plain")
        job.run(f"{ALLOCATE}; launch(); synchronize()")
        for profiler in plain, rich, first:
            interrupt(profiler)
        assert kernels("rich") == kernels("plain") == {"kernel": 1}
        assert report("plain")["quality"]["memory_events"] == 0
        assert report("rich")["quality"]["memory_events"] == (1 if flags else 0)
        assert ("no allocations or native frames" in warnings_of(report("rich"))) == (not flags)
        ((with_native,), (without,)) = (folded(file, "--metric", "gpu") for file in ("rich", "plain"))
        assert (len(with_native) > len(without)) == bool(flags)


def test_a_latecomer_has_pytorchs_totals(processes, begin, torch_python):
    job = Job(processes, python=torch_python)
    job.run("import torch; kept = [torch.empty(1000, device=0)]")
    first = begin(job.pid, "first", "--memory")
    job.run("kept.append(torch.empty(1000, device=0))")
    wait_until(lambda: report("first")["quality"]["memory_events"] > 0)
    second = begin(job.pid, "second", "--memory")
    job.run("kept.append(torch.empty(1000, device=0))")
    for file, profiler in ("second", second), ("first", first):
        interrupt(profiler)
        (pool,) = (pool for pool in report(file)["memory"] if pool["pool"] == "cuda")
        assert pool["end"]["allocated"] == job.value("torch.cuda.memory_allocated()")


def test_injections_at_once_load_one_agent(processes, at_once):
    job = Job(processes, None)
    job.begin("while not os.path.exists('enough'): sum(range(1000))")
    profilers = at_once(job.pid, ["-r", 5000, "--max-pause", 50], *[["--inject"]] * 3)
    Path("enough").touch()
    job.result()
    job.run("launch(); synchronize()")
    for profiler in profilers:
        interrupt(profiler)
    assert [kernels(file) for file in "123"] == [{"kernel": 1}] * 3
    tasks = Path(f"/proc/{job.pid}/task")
    assert [(tasks / tid / "comm").read_text() for tid in os.listdir(tasks)].count("gpuprof-agent\n") == 1


def test_one_that_is_killed_takes_nothing_with_it(processes, begin):
    job = Job(processes)
    first, second = begin(job.pid, "first"), begin(job.pid, "second")
    first.kill()
    first.wait()
    third = begin(job.pid, "third")
    job.run("launch(); synchronize()")
    job.finish()
    for file, profiler in ("second", second), ("third", third):
        assert profiler.wait(TIMEOUT) == 0 and kernels(file) == {"kernel": 1}


@pytest.mark.long
@pytest.mark.alone
def test_the_window_outlasts_the_limit_of_the_capture_that_opened_it(processes, begin):
    job = Job(processes)
    first = begin(job.pid, "first", "-d", 3)
    second = begin(job.pid, "second")
    assert first.wait(TIMEOUT) == 0
    time.sleep(28)
    job.run("launch(); synchronize()")
    interrupt(second)
    assert kernels("second") == {"kernel": 1}
