"""Hangs without ranks: the cases in tests/cases/hangs.toml, and what a capture must hold to show one."""

import os
import re
import signal
import sys
import textwrap
import tomllib
from pathlib import Path

import interpreters
import pytest
import synthetic
from support import (
    DEBIAN,
    ROOT,
    capture,
    children_of,
    dump,
    gpuprof,
    gpuprof_command,
    report,
    status_of,
    wait_still,
    wait_until,
)
from synthetic import BLOCKED, START

CASES = ROOT / "tests/cases"
ALL = tomllib.loads((CASES / "hangs.toml").read_text())
WITH_TORCH = [name for name, case in ALL.items() if "forked_torch.py" in case["run"]]
FAULTY = [name for name, case in ALL.items() if "kind" in case and not re.search("torch|tqdm", case["run"])]
HEALTHY = [name for name, case in ALL.items() if "kind" not in case]
# These read the interpreter's frames and objects, each in another way.
BY_VERSION = ["hang-crossed", "hang-crossed-reentrant", "hang-join-under-lock", "hang-own-pool", "waits-holder-works"]
# Only time shows that the thread beside it never reads the pipe.
NOT_IN_A_DUMP = ["hang-unread-pipe"]


def family_of(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(one for task in tasks for child in task.read_text().split() for one in family_of(int(child)))]


def wait_settled(pid):
    """Until the family has the same threads for a while, and the main thread of each process has not run."""
    keys, seen = ("State", "Threads", "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"), []

    def is_settled():
        try:
            seen.append([[status_of(one)[key] for key in keys] for one in family_of(pid)])
        except (FileNotFoundError, ProcessLookupError):
            return False
        return seen[-2:-1] == seen[-1:] and all(state[0] in "SZ" for state, *_ in seen[-1])

    wait_until(is_settled, pause=0.15)


def start(processes, python, name, *arguments):
    program, *rest = ALL[name]["run"].split()
    return processes.ready(python, CASES / program, rest, arguments)


def check(name, findings):
    case = ALL[name]
    if "kind" not in case:
        assert findings == []
        return
    (finding,) = findings
    program = CASES / case["run"].split()[0]
    assert (finding["kind"], finding["rank"], finding["file"]) == ("hang", None, str(program))
    assert program.read_text().splitlines()[finding["line"] - 1].endswith(f"# {case['mark']}")
    assert re.search(case["says"], finding["text"])
    assert ("fork" in re.sub(r"\w*forked_\w+", "", finding["text"])) == ("forked" in case["run"])


def try_case(processes, python, name, *flags):
    pid = start(processes, python, name).pid
    wait_settled(pid)
    check(name, report(capture(pid, *flags))["findings"])
    dumped = dump(pid, *flags)["findings"]
    if name in NOT_IN_A_DUMP:
        assert dumped == []
    else:
        check(name, dumped)
        assert all("one instant is evidence enough" in finding["text"] for finding in dumped)


@pytest.mark.parametrize("name", FAULTY + HEALTHY)
def test_a_case(processes, name):
    try_case(processes, DEBIAN, name, "--no-native")


@pytest.mark.parametrize("name", BY_VERSION)
def test_holders_and_pools_are_known_in_every_version(processes, python, name):
    try_case(processes, python, name, "--no-native")


@pytest.mark.long
@pytest.mark.parametrize("name", FAULTY + HEALTHY)
@pytest.mark.parametrize("version", ["conda-3.8", "debian", "conda-3.14"])
def test_a_case_with_native_stacks(processes, version, name):
    try_case(processes, interpreters.find(version), name, "--native")


@pytest.mark.parametrize("name", FAULTY)
def test_the_advice_ends_the_hang(processes, name):
    job = start(processes, DEBIAN, name, "fixed")
    assert [job.stdout.readline() for _ in range(2)] == ["step\n"] * 2


@pytest.mark.parametrize(
    "name", [WITH_TORCH[0], *(pytest.param(name, marks=pytest.mark.long) for name in WITH_TORCH[1:])]
)
def test_a_hung_worker_is_the_only_finding_of_its_data_loader(processes, torch_python, name):
    pid = start(processes, torch_python, name).pid
    wait_settled(pid)
    for flag in "--native", "--no-native":
        findings = report(capture(pid, flag, seconds=1))["findings"]
        check(name, findings)
        assert "The same holds for 1 other process" in findings[0]["text"]


@pytest.mark.long
@pytest.mark.parametrize("name", WITH_TORCH)
def test_the_advice_ends_the_hang_of_a_data_loader(processes, torch_python, name):
    job = start(processes, torch_python, name, "fixed")
    assert [job.stdout.readline() for _ in range(4)] == ["step\n"] * 4


def test_an_idle_grpc_server_is_not_hung(processes):
    job = """
        import grpc, queue
        from concurrent.futures import ThreadPoolExecutor
        server = grpc.server(ThreadPoolExecutor(2))
        server.add_insecure_port("unix:server.sock")
        server.start()
        print("ready", flush=True); queue.Queue().get()
    """
    pid = processes.python(sys.executable, job).pid
    wait_settled(pid)
    assert report(capture(pid))["findings"] == dump(pid)["findings"] == []


def test_a_part_of_a_family_proves_nothing_about_its_pipes(processes):
    """The worker has both ends of its queue's pipe. So has its parent, which is not in the capture."""
    parent = start(processes, DEBIAN, "waits-socket-feeds-workers").pid
    wait_settled(parent)
    assert dump(children_of(parent)[0])["findings"] == []
    job = """
        import multiprocessing, time
        results = multiprocessing.Queue()
        multiprocessing.Process(target=lambda: time.sleep(1000) or results.put(1)).start()
        print("ready", flush=True); results.get()
    """
    parent = processes.python(DEBIAN, job).pid
    wait_settled(parent)
    assert dump(parent, "--no-subprocesses")["findings"] == []


def test_a_python_child_on_a_full_pipe_has_its_own_line_named(processes):
    Path("child.py").write_text("while True:\n    print('progress')\n")
    job = """
        import subprocess, sys
        child = subprocess.Popen([sys.executable, "child.py"], stdout=subprocess.PIPE)
        print("ready", flush=True); child.wait()
    """
    pid = processes.python(DEBIAN, job).pid
    wait_settled(pid)
    (finding,) = dump(pid)["findings"]
    assert (Path(finding["file"]).name, finding["line"]) == ("child.py", 2)
    assert "script0.py:4" in finding["text"]


def test_a_run_that_is_ended_in_its_hang_still_shows_it(processes):
    command = gpuprof_command(
        "run", "--no-native", "-o", "run.gpuprof", "--", DEBIAN, CASES / "hangs/deadlocks.py", "twice"
    )
    profiler = processes.start(command)
    assert profiler.stdout.readline() == "ready\n"
    wait_until(lambda: '"hang"' in gpuprof("report", "--json", "run.gpuprof", status=None).stdout, pause=0.5)
    profiler.send_signal(signal.SIGTERM)
    profiler.wait()
    check("hang-twice", report("run.gpuprof")["findings"])


# What matters of torch.distributed is the name of its file and function.
RANK = """
    import os, threading
    exec(compile("def all_reduce(): threading.Event().wait()", "/site-packages/torch/distributed/distributed_c10d.py", "exec"))
    lock = threading.Lock()
    print("ready", flush=True)
    if os.environ["RANK"] != "1":
        all_reduce()
    elif os.fork():
        os.wait()
    else:
        with lock, lock: pass
"""


def test_ranks_that_wait_for_a_deadlocked_one_give_one_finding(processes):
    Path("rank.py").write_text(textwrap.dedent(RANK))
    pids = [processes.ready(DEBIAN, "rank.py", env={**os.environ, "RANK": str(rank)}).pid for rank in range(3)]
    for pid in pids:
        wait_settled(pid)
    (finding,) = report(capture(",".join(map(str, pids)), "--no-native", seconds=2))["findings"]
    assert (finding["kind"], finding["rank"], finding["line"]) == ("hang", 1, 11)
    assert "ranks 0,2: all_reduce at rank.py:7" in finding["text"]


LOCK, THREADS = 1, 1
WAITING, WORKING = (("load", "/job/train.py", 7, 1),), (("step", "/job/train.py", 20, 15),)


def surveyed(loop, *threads, second=2):
    """Ten seconds of one thread, and a survey in which it has slept since the start."""
    made = synthetic.Capture(0, 10).thread("MainThread", loop, BLOCKED, jitter=0)
    if threads:
        process = made.chunk.wait_surveys.add(time_ns=START + second * 10**9).processes.add(pid=100)
        for thread in threads:
            process.threads.add(**{"tid": 100, "id": 1, "asleep_ns": second * 10**9, **thread})
    return made.save("made.gpuprof")


def hangs(*arguments):
    return [finding["line"] for finding in report(*arguments)["findings"] if finding["kind"] == "hang"]


def test_a_hang_needs_a_survey_that_the_samples_bear_out():
    still, own_lock = [(WAITING, 100)], {"awaited": LOCK, "scope": THREADS, "wakers": [100]}
    assert hangs(surveyed(still, own_lock)) == [7]
    assert hangs(surveyed(still, own_lock, second=8), "--to", "5s") == []
    assert hangs(surveyed(still)) == []  # As in a capture of an earlier release.
    assert hangs(surveyed([(WAITING, 5000), (WORKING, 20000)], own_lock)) == []


@pytest.mark.parametrize(
    "thread",
    [
        {"awaited": 99},
        {"awaited": LOCK, "scope": 99},
        {"awaited": LOCK, "scope": THREADS, "wakers": [555]},
        {"awaited": LOCK, "id": 77, "holder_depth": 2**32 - 1},
        {"awaited": LOCK, "id": 0, "asleep_ns": -(2**63)},
    ],
    ids=["kind", "scope", "waker", "thread", "unsampled"],
)
def test_a_survey_that_makes_no_sense_gives_no_finding(thread):
    assert hangs(surveyed([(WAITING, 100)], thread)) == []


@pytest.mark.parametrize("seconds, advice", [(1000, "Find what that call waits for"), (0.3, "Make that line cheaper")])
def test_a_read_that_never_returns_is_not_a_line_to_make_cheaper(processes, torch_python, seconds, advice):
    target = processes.python(
        torch_python,
        f"""
        import time, torch
        class Remote(torch.utils.data.Dataset):
            def __len__(self): return 10_000
            def __getitem__(self, index): return time.sleep({seconds}) or index
        batches = iter(torch.utils.data.DataLoader(Remote(), num_workers=1))
        print("ready", flush=True)
        for batch in batches: pass
        """,
    )
    wait_until(lambda: "__getitem__" in gpuprof("dump", "-p", target.pid).stdout, pause=0.2)
    if seconds > 1:
        wait_still(*children_of(target.pid))
    first = report(capture(target.pid, seconds=2))["findings"][0]
    assert (first["kind"], first["line"]) == ("data_loader", 5) and first["advice"].startswith(advice)
