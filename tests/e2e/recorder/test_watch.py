"""`gpuprof watch`: the recorder without a daemon, which must never be in the job's way."""

import os
import re
import signal
import subprocess
import textwrap
import time
from pathlib import Path

import interpreters
import pytest
from chunks import chunks
from support import (
    AS_NOBODY,
    DEBIAN,
    GPUPROF,
    MISSING_PID,
    SLEEPER,
    TIMEOUT,
    WORKLOADS,
    children_of,
    marked_line,
    report,
    run,
    status_of,
    wait_until,
)

WATCH = [GPUPROF, "watch"]
# It exits with the number that it is sent.
WAITER = ["-c", "print('ready', flush=True); exit(int(input()))"]
# An idle master, and a worker whose main thread keeps polling.
SERVER = """
    import os, threading, time
    if os.fork(): os.wait()
    one, other = threading.Lock(), threading.Lock()
    def serve(first, second):
        with first:
            time.sleep(0.2)
            with second: pass
    time.sleep(8)
    for locks in (one, other), (other, one): threading.Thread(target=serve, args=locks).start()
    print(os.getpid(), time.time(), flush=True)
    while True: time.sleep(0.1)
"""


def rings():
    return [file for file in Path().glob("gpuprof-watch-*/recorder/*.gpuprof") if file.stat().st_size > 100]


def finish(watch, line):
    output, errors = watch.communicate(line, timeout=TIMEOUT)
    assert not [*Path().glob("gpuprof-watch-*")]
    return watch.returncode, output, errors


def test_a_stall_gives_a_file_and_its_findings_and_the_output_stays_the_jobs(torch_python):
    job = [torch_python, WORKLOADS / "recorder/night_job.py", "--trouble", "stall", "--seconds", 26]
    result = run(WATCH, "--dir", "new/incidents", "--", job)
    line = marked_line("recorder/night_job.py", "STALL")
    assert [text.split()[0] for text in result.stdout.splitlines()] == ["ready", "trouble"]
    (file,) = Path("new/incidents").iterdir()
    assert f"night_job.py:{line}" in result.stderr and f"Saved {file}" in result.stderr
    first = report(file)["findings"][0]
    assert (first["kind"], first["line"], first["lost_us"]) == ("stall", line, pytest.approx(15e6, abs=1e6))


@pytest.mark.parametrize(
    "wheel, optimizer",
    [
        ("torch", "fused"),
        ("torch", "decaying"),
        ("torch-2.1", "sgd"),
        *(
            pytest.param(wheel, optimizer, marks=pytest.mark.long)
            for wheel, optimizer in [("torch", "sgd"), ("torch-2.1", "adamw"), ("torch-2.11", "adamw")]
        ),
    ],
)
def test_steps_are_counted_whatever_the_optimizer(wheel, optimizer):
    job = [interpreters.find(wheel), WORKLOADS / "recorder/night_job.py", "--optimizer", optimizer]
    run(WATCH, "--", job, "--trouble", "raise", "--after", 10, status=1)
    (steps,) = report(next(Path().glob("incident-*.gpuprof")))["steps"]
    assert 20 < steps["counted"] <= 100 and steps["counted_median_us"] == pytest.approx(100e3, rel=0.2)


def test_a_job_that_is_suspended_with_its_recorder_has_not_stalled(processes, torch_python):
    watch = processes.ready(WATCH, "--", torch_python, WORKLOADS / "recorder/night_job.py", "--seconds", 17)
    wait_until(lambda: rings() and sum(len(chunk.step_counts) for chunk in chunks(rings()[0])) > 20, pause=0.3)
    os.killpg(watch.pid, signal.SIGSTOP)
    time.sleep(7)
    os.killpg(watch.pid, signal.SIGCONT)
    assert finish(watch, "")[0] == 0 and not [*Path().glob("incident-*")]


def test_a_deadlock_of_two_threads_has_its_own_process_and_time(processes):
    Path("server.py").write_text(textwrap.dedent(SERVER))
    watch = processes.start(WATCH, "--", DEBIAN, "server.py", stderr=subprocess.PIPE)
    pid, began = watch.stdout.readline().split()
    title = watch.stderr.readline()
    assert title.endswith(f": stall of process {pid}\n") and "hang" in watch.stderr.readline()
    told = time.mktime(time.strptime(title.partition(" at ")[2][:19], "%Y-%m-%d %H:%M:%S"))
    assert told == pytest.approx(float(began), abs=2.5)


def test_a_deadlock_without_steps_is_compared_with_the_time_before(processes):
    Path("job.py").write_text("import threading, time\nlock = threading.Lock()\ntime.sleep(5)\nwith lock, lock: pass\n")
    watch = processes.start(WATCH, "--", DEBIAN, "job.py", stderr=subprocess.PIPE)
    wait_until(lambda: [*Path().glob("incident-*.gpuprof")])
    watch.terminate()
    assert re.search(r"than before:\n +\d+% from +\d+% +<module> \(job.py:4\)", watch.communicate(timeout=TIMEOUT)[1])


def test_an_exception_and_a_slow_exit_are_a_death_and_no_hang(torch_python):
    slow_exit = "import atexit, runpy, sys, time; atexit.register(time.sleep, 8); runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    job = [torch_python, "-c", slow_exit, WORKLOADS / "recorder/night_job.py", "--trouble", "raise", "--after", 6]
    errors = run(WATCH, "--", job, status=1).stderr
    assert re.findall(r"gpuprof: .*: (.*) of process", errors) == ["death"] and "ValueError (" in errors


@pytest.mark.parametrize("user", [AS_NOBODY, ["setpriv", "--bounding-set=-all"]], ids=["nobody", "powerless root"])
def test_it_needs_no_privileges_and_passes_on_the_status(processes, public_gpuprof, user):
    watch = processes.ready(user, public_gpuprof, "watch", "--", DEBIAN, WAITER, stderr=subprocess.PIPE)
    wait_until(rings)
    status, _, errors = finish(watch, "7\n")
    assert status == 7 and "exited with status 7" in errors
    assert report(next(Path().glob("incident-*.gpuprof")))["findings"][0]["kind"] == "death"


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 9", 9), ("kill -9 $$", 137)])
def test_a_command_without_python_runs_as_it_would(script, status):
    assert "nothing was watched" in run(WATCH, "--", "sh", "-c", script, status=status).stderr
    assert "cannot run nowhere" in run(WATCH, "--", "nowhere", status=127).stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_job_outlives_a_recorder_that_dies_or_hangs(processes, number):
    watch = processes.ready(WATCH, "--", DEBIAN, WAITER, stderr=subprocess.PIPE)
    wait_until(rings)
    (recorder,) = children_of(watch.pid)
    os.kill(recorder, number)
    status, _, errors = finish(watch, "5\n")
    assert status == 5 and "left the command alone" in errors


def test_a_folder_that_cannot_be_written_costs_only_the_watching(processes):
    Path("file").touch()
    watch = processes.ready(WATCH, "--dir", "file/below", "--", DEBIAN, WAITER, stderr=subprocess.PIPE)
    assert "runs unwatched" in watch.stderr.readline()
    assert finish(watch, "5\n")[0] == 5


def test_signals_reach_the_job_and_its_dispositions_are_its_own(processes):
    # CPython runs the handler of a signal that comes just before a blocking call only once that call returns.
    source = (
        "import signal, sys, time; signal.signal(10, lambda *_: sys.exit(42)); print('ready', flush=True)\n"
        "while True: time.sleep(0.1)"
    )
    alone = processes.ready(DEBIAN, "-c", source)
    watch = processes.ready(WATCH, "--", DEBIAN, "-c", source)
    (job,) = children_of(children_of(watch.pid)[0])
    assert all(status_of(job)[key] == status_of(alone.pid)[key] for key in ("SigBlk", "SigIgn"))
    watch.send_signal(signal.SIGUSR1)
    assert watch.wait(TIMEOUT) == 42


def test_a_running_job_is_watched_until_it_ends(processes):
    job = processes.python(DEBIAN, SLEEPER)
    watch = processes.start(WATCH, "--pid", job.pid, stderr=subprocess.PIPE)
    wait_until(rings)
    job.kill()
    status, output, _ = finish(watch, "")
    assert status == 0 and "killed by SIGKILL" in output and "last seen in nap" in " ".join(output.split())


def test_ctrl_c_ends_the_watch_and_leaves_the_job(processes):
    job = processes.python(DEBIAN, SLEEPER)
    watch = processes.start(WATCH, "--pid", job.pid, stderr=subprocess.PIPE)
    wait_until(rings)
    watch.send_signal(signal.SIGINT)
    assert finish(watch, "")[:2] == (0, "") and job.poll() is None


def test_what_cannot_be_watched_is_refused(processes):
    assert "no target and no command" in run(WATCH, status=2).stderr
    assert "exclude each other" in run(WATCH, "--pid", MISSING_PID, "--", "true", status=2).stderr
    assert "Python" in run(WATCH, "--pid", processes.start("sleep", 100).pid, status=1).stderr
