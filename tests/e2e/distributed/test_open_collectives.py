"""A hang's history, from PyTorch's flight recorder, beside the verdict of torchfrtrace."""

import json
import os
import re
import signal
from pathlib import Path

import interpreters
import pytest
from gpu_support import warnings_of
from ranks_support import LEGACY_NCCL, case, start_ranks
from support import capture, dump, gpuprof, interrupt, marked_line, report, run, wait_for_samples, wait_until

JOB = "distributed/wrong_collective.py"
# The problem, and the mark of the line to blame.
TRUTH = {
    "missing": ("not_joined", "MISSING"),
    "order": ("operation", "ORDER"),
    "groups": ("other_order", "GROUPS"),
    "size": ("size", "USUAL"),
    "dtype": ("dtype", "USUAL"),
    "uneven": ("operation", "UNEVEN"),
    "crash": ("not_joined", "CRASH"),
}
QUICK = {("order", "gloo"), ("missing", "gloo"), ("size", "nccl")}

pytestmark = pytest.mark.usefixtures("torch_python")


def hung_ranks(processes, fault, **options):
    return start_ranks(processes, "wrong_collective.py", fault, **options)


def verdict_of_dump(pids):
    """A dump names a collective only once that has been open for a while."""
    return wait_until(lambda: [f for f in dump(pids)["findings"] if "collective" in f], pause=0.3)[0]


def torchfrtrace(torch):
    Path("dumps").mkdir()
    Path("dump").touch()
    wait_until(lambda: len(os.listdir("dumps")) == 3)
    result = run(interpreters.find(torch).with_name("torchfrtrace"), "dumps", "--prefix", "trace_")
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    "fault, backend, torch, variables",
    [
        case(fault, backend, torch, variables, quick=(fault, backend) in QUICK and torch == "torch" and not variables)
        for backend, torch, variables in [
            ("gloo", "torch", {}),
            ("gloo", "torch-2.11", {}),
            ("nccl", "torch", {}),
            ("nccl", "torch", LEGACY_NCCL),
            ("nccl", "torch-2.11", {}),
        ]
        for fault in TRUTH
        # Gloo aborts at a wrong size, and cannot tell one dtype from another of the same size.
        if backend == "nccl" or fault not in ("size", "dtype")
    ],
)
def test_the_verdict_names_the_rank_and_the_line(processes, fault, backend, torch, variables):
    pids = hung_ranks(processes, fault, backend=backend, torch=torch, variables=variables)
    problem, mark = TRUTH[fault]
    dumped = verdict_of_dump(pids)
    for finding in dumped, report(capture(pids, seconds=0.5))["findings"][0]:
        assert (finding["kind"], finding["rank"], finding["line"]) == ("hang", 1, marked_line(JOB, mark))
        open_ = finding["collective"]
        assert (open_["problem"], open_["group"], open_["sequence"]) == (problem, "0", 6)
        assert (open_["odd"]["ranks"], open_["usual"]["ranks"]) == ([1], [0, 2])
        assert (open_["usual"]["name"], open_["usual"]["line"]) == ("all_reduce", marked_line(JOB, "USUAL"))
        assert ("run out of data" in finding["text"]) == (fault == "uneven")
    if fault == "uneven":
        assert f"left the loop at wrong_collective.py:{marked_line(JOB, 'LOOP')}," in dumped["text"]
    if fault == "crash":
        assert 'KeyError ("no such <column>")' in dumped["text"] and "release" not in dumped["text"]
        return
    # That Gloo records no group's members, without which torchfrtrace fails.
    if (backend, torch) == ("gloo", "torch-2.11"):
        return

    theirs = torchfrtrace(torch)
    first = re.search(
        r"sequence number: (\d+).*?group info: (\w+):.*?(?:missing ranks: \{|Culprit rank )(\d+)", theirs, re.S
    )
    # It compares each group by itself, so under NCCL it finds nothing in a wrong order of two.
    if fault != "groups" or first:
        assert first and first.groups() == ("6", "0", "1"), theirs


@pytest.mark.parametrize(
    "torch, variables, words",
    [
        case("torch", {"TORCH_FR_BUFFER_SIZE": "0"}, "switched off", quick=True),
        case("torch-2.11", {"TORCH_FR_BUFFER_SIZE": "0"}, "switched off"),
        case("torch-2.1", {}, "PyTorch 2.11 or later"),
    ],
)
@pytest.mark.alone  # A thread of Gloo's that waits for a CPU looks like a transfer that goes on.
def test_without_a_recorder_it_says_so_and_gives_the_stacks(processes, torch, variables, words):
    pids = hung_ranks(processes, "order", torch=torch, variables=variables)
    dumped = wait_until(lambda: (result := dump(pids, "--inject")) and words in warnings_of(result) and result)
    assert {process["agent"] for process in dumped["processes"]} == {""}
    assert "flight recorder" in gpuprof("dump", "-p", pids).stdout
    result = report(capture(pids, seconds=2))
    (finding,) = result["findings"]
    assert (finding["rank"], finding["line"]) == (1, marked_line(JOB, "ORDER")) and "collective" not in finding
    assert words in warnings_of(result)


def test_a_ring_that_has_wrapped_around_and_a_stopped_rank(processes):
    pids = hung_ranks(processes, "order", variables={"TORCH_FR_BUFFER_SIZE": "4"})
    verdict_of_dump(pids)
    os.kill(int(pids.split(",")[1]), signal.SIGSTOP)
    finding = verdict_of_dump(pids)
    assert (finding["rank"], finding["line"], finding["collective"]["sequence"]) == (1, marked_line(JOB, "ORDER"), 6)


def test_a_rank_that_exits_is_named_then_and_afterwards(processes):
    pids = hung_ranks(processes, "exit", backend="nccl")
    profiler = processes.profiler(pids)
    wait_for_samples()
    Path("exit").touch()
    wait_until(lambda: any("has exited" in f["text"] for f in report("capture.gpuprof")["findings"]), pause=0.5)
    interrupt(profiler)
    first = report("capture.gpuprof")["findings"][0]
    assert (first["kind"], first["rank"]) == ("hang", 1) and "has exited" in first["text"]

    finding = verdict_of_dump(",".join(pids.split(",")[::2]))
    assert finding["collective"]["unseen_ranks"] == [1] and "The capture lacks rank 1" in finding["text"]


CRASH = """
    import sys, threading
    def load(): raise OSError(2, "not there\\nsecond line")
    def log():
        threading.main_thread().join(); print("ready", flush=True); threading.Event().wait()
    threading.Thread(target=log, name="logger").start()
    if sys.argv[1] == "raises":
        load()
    try:
        load()
    except OSError as caught:
        sys.last_value, sys.last_traceback = caught, caught.__traceback__.tb_next
"""


def test_a_program_that_has_ended_in_an_exception(processes, python):
    (finding,) = dump(processes.python(python, CRASH, "raises").pid)["findings"]
    assert (finding["kind"], finding["line"], finding["source"][:10]) == ("hang", 3, "def load()")
    assert 'FileNotFoundError ("not there")' in finding["text"] and 'thread "logger"' in finding["text"]
    # As pytest leaves them behind.
    assert "has ended in" not in json.dumps(dump(processes.python(python, CRASH, "catches").pid))
