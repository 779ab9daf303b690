"""Stragglers and hangs: in real jobs, and in synthetic ones whose truth never varies."""

import json
import os
import signal
import socket
import textwrap
from pathlib import Path

import browser
import pytest
import synthetic
from support import DEBIAN, WORKLOADS, capture, dump, gpuprof, marked_line, report, trace, wait_still
from synthetic import BLOCKED, RUNNING

TORCH = "/venv/lib/python3.12/site-packages/torch"


def line(number, function="step", *inner):
    return (("main", "/job/train.py", 90, 80), (function, "/job/train.py", number, 1), *inner)


def c10d(number, name):
    return line(number, "step", (name, f"{TORCH}/distributed/distributed_c10d.py", 100, 90))


FORWARD, UPDATE, EXTRA = line(10), line(12), line(30, "extra")
REDUCE, BARRIER = c10d(49, "all_reduce"), c10d(60, "barrier")
LOADING = line(8, "step", ("__next__", f"{TORCH}/utils/data/dataloader.py", 700, 690))
USUAL = [(FORWARD, 20), (REDUCE, 65), (UPDATE, 15)]
SLOW = [(FORWARD, 20), (EXTRA, 60), (REDUCE, 5), (UPDATE, 15)]


def synthetic_ranks(loops, seconds=5):
    """A file for each rank. A loop may be None, for a missing rank, or (stack, activity) for one that stands still."""
    files = []
    for rank, loop in enumerate(loops):
        if loop:
            made = synthetic.Capture(rank, seconds, pid=1000 + 10 * rank)
            made.chunk.processes[0].rank = rank
            made.thread("MainThread", *([loop] if isinstance(loop, list) else ([(loop[0], 100)], loop[1])))
            files.append(made.save(f"rank{rank}.gpuprof"))
    return files


def blamed(result):
    return [(f["kind"], f["rank"], f["line"]) for f in result["findings"] if f["kind"] in ("straggler", "hang")]


def one_line(text):
    return " ".join(text.split())


def start_job(processes, torch_python, *flags):
    """Returns the ranks' pids. Without a launcher, they end with the test."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    common = {**os.environ, "WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    command = [torch_python, WORKLOADS / "ddp_straggler.py", "--seconds", 250, flags]
    ranks = [processes.start(*command, env={**common, "RANK": str(rank)}) for rank in range(3)]
    assert all(rank.stdout.readline().startswith("ready") for rank in ranks)
    return ",".join(str(rank.pid) for rank in ranks)


@pytest.mark.alone
def test_a_real_straggler_is_the_first_finding(processes, torch_python):
    pids = start_job(processes, torch_python)
    for flag in "--native", "--no-native":
        first = report(capture(pids, flag, "--max-pause", 20, seconds=5))["findings"][0]
        assert (first["kind"], first["rank"]) == ("straggler", 1)
        assert first["line"] == marked_line("ddp_straggler.py", "STRAGGLER")


@pytest.mark.alone
def test_no_rank_of_a_healthy_job_is_blamed(processes, torch_python):
    pids = start_job(processes, torch_python, "--healthy")
    for flag in "--native", "--no-native":
        result = report(capture(pids, flag, seconds=3))
        assert [rank["rank"] for rank in result["ranks"]] == [0, 1, 2]
        assert blamed(result) == blamed(dump(pids, flag)) == []


def test_a_real_hang_in_dumps_and_captures(processes, torch_python):
    pids = start_job(processes, torch_python, "--hang")
    hang, reduce = (marked_line("ddp_straggler.py", mark) for mark in ("HANG", "ALL_REDUCE"))
    wait_still(*pids.split(","))
    dumped = dump(pids)
    assert [0, 2] in [stack["ranks"] for stack in dumped["stacks"]]
    assert ("pt_gloo_runloop", [1]) in [(thread["name"], thread["ranks"]) for thread in dumped["odd_threads"]]
    for flag in "--native", "--no-native":
        assert blamed(dump(pids, flag)) == [("hang", 1, hang)]
        assert blamed(report(capture(pids, flag, seconds=2))) == [("hang", 1, hang)]
        for text in gpuprof("dump", "-p", pids, flag).stdout, gpuprof("report", "capture.gpuprof").stdout:
            assert (
                f"ranks 0,2: all_reduce at ddp_straggler.py:{reduce}\nrank 1: lock at ddp_straggler.py:{hang}" in text
            )


# What matters of torch.distributed is the name of its file and function.
PRETENDER = """
    import sys, threading, time
    exec(compile("def all_reduce(): print('ready', flush=True); threading.Event().wait()",
                 "/site-packages/torch/distributed/distributed_c10d.py", "exec"))
    def lock(): print("ready", flush=True); threading.Event().wait()
    def sleep(): print("ready", flush=True); time.sleep(1000)
    def spin():
        print("ready", flush=True)
        while True: pass
    globals()[sys.argv[1]]()
"""


def test_a_dump_of_many_ranks_is_short_and_blames_only_what_looks_stuck(processes):
    Path("pretender.py").write_text(textwrap.dedent(PRETENDER))

    def start(rank, role):
        return processes.ready(DEBIAN, "pretender.py", role, env={**os.environ, "RANK": str(rank)}).pid

    waiting = ",".join(str(start(rank, "all_reduce")) for rank in (0, *range(2, 24)))
    wait_still(*waiting.split(","))
    for role in "sleep", "spin":
        odd = start(1, role)
        assert dump(f"{waiting},{odd}")["findings"] == []
        os.kill(odd, signal.SIGSTOP)
        os.waitid(os.P_PID, odd, os.WSTOPPED)
        assert [found[:2] for found in blamed(dump(f"{waiting},{odd}"))] == [("hang", 1)]
    pids = f"{waiting},{start(1, 'lock')}"
    wait_still(*pids.split(","))
    text = gpuprof("dump", "-p", pids, "--no-native").stdout
    assert "may be stuck" in text
    assert "ranks 0,2-23: all_reduce at pretender.py:10\nrank 1: lock at pretender.py:5" in text
    assert len(text.splitlines()) < 40


@pytest.mark.parametrize(
    "loops, expected",
    [
        ([USUAL, SLOW], [(1, 30)]),
        ([USUAL, SLOW, USUAL, SLOW, USUAL], [({1, 3}, 30)]),
        ([USUAL, USUAL, [(LOADING, 60), (FORWARD, 20), (REDUCE, 5), (UPDATE, 15)]], [(2, 8)]),
        ([USUAL, [(FORWARD, 80), (REDUCE, 2), (UPDATE, 18)], USUAL], [(1, 10)]),
        ([USUAL, SLOW, USUAL, [(FORWARD, 20), (line(33, "log"), 25), (REDUCE, 40), (UPDATE, 15)], USUAL], [(1, 30)]),
        ([USUAL] * 8, []),
        ([USUAL, USUAL, [(line(70, "serve"), 95), (REDUCE, 5)]], []),
        ([[(FORWARD, 20), (UPDATE, 15)], [(FORWARD, 20), (EXTRA, 60)]], []),
        (
            [
                [(FORWARD, 20), (c10d(40, "send"), 20), (REDUCE, 60)],
                [(c10d(41, "recv"), 10), (FORWARD, 80), (c10d(40, "send"), 5), (REDUCE, 5)],
                [(c10d(41, "recv"), 40), (FORWARD, 20), (REDUCE, 40)],
            ],
            [],
        ),
    ],
    ids=["two", "several", "loader", "slower", "lesser", "healthy", "server", "independent", "pipeline"],
)
def test_stragglers(loops, expected):
    found = blamed(report(synthetic_ranks(loops)))
    assert [(kind, number) for kind, _, number in found] == [("straggler", number) for _, number in expected]
    for (_, rank, _), (wanted, _) in zip(found, expected, strict=True):
        assert rank in wanted if isinstance(wanted, set) else rank == wanted


WAITS = (REDUCE, BLOCKED)


@pytest.mark.parametrize(
    "loops, expected, words",
    [
        ([WAITS, (EXTRA, BLOCKED)], ("hang", 1, 30), "Rank 1 is stuck in extra"),
        ([WAITS, (EXTRA, RUNNING), WAITS], ("hang", 1, 30), "Rank 1 is spinning"),
        ([WAITS, WAITS, (BARRIER, BLOCKED)], ("hang", 2, 60), "the odd one out is rank 2"),
        ([WAITS, (BARRIER, BLOCKED)], ("hang", None, 60), "different calls"),
        ([WAITS, WAITS, WAITS], ("hang", None, 49), "ranks 0-2: all_reduce at train.py:49"),
        ([WAITS, None, WAITS], ("hang", None, 49), "lacks rank 1"),
        ([WAITS, [(EXTRA, 400), (line(35, "save"), 100)], WAITS], ("straggler", 1, 30), "holds up ranks 0,2"),
    ],
    ids=["two", "spinning", "mismatch", "tie", "same", "missing", "moving"],
)
def test_hangs(loops, expected, words):
    files = synthetic_ranks(loops)
    assert blamed(report(files)) == [expected]
    assert words in one_line(gpuprof("report", files).stdout)


def gpu_trace(rank, kernels=1, compute=40, loading=0):
    """Ten steps of 100 ms, each of which ends in an all-reduce."""
    events = []

    def add(category, name, start, length, **arguments):
        where = {"pid": 0, "tid": 7} if category == "kernel" else {"pid": 10 + rank, "tid": 10 + rank}
        times = {"ts": 1000 * start, "dur": 1000 * length}
        events.append({"ph": "X", "cat": category, "name": name, **where, **times, "args": arguments})

    def launch(name, start, length):
        number = len(events) + 1
        add("cuda_runtime", "cudaLaunchKernel", start, 0.01, correlation=number)
        add("kernel", name, start + 0.02, length - 0.02, correlation=number, device=0, stream=7)

    for start in range(100, 1100, 100):
        if loading:
            add("user_annotation", "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", start, loading)
        for index in range(kernels):
            launch("gemm", start + loading + index * compute, compute)
        busy = loading + kernels * compute
        launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", start + busy, 100 - busy)
    Path(f"rank{rank}.json").write_text(json.dumps({"distributedInfo": {"rank": rank}, "traceEvents": events}))
    return f"rank{rank}.json"


@pytest.mark.parametrize(
    "difference, words",
    [
        ({"compute": 60}, "GPU is slower"),
        ({"kernels": 2}, "more work"),
        ({"loading": 50}, "waiting for the DataLoader"),
    ],
)
def test_stragglers_on_gpus(difference, words):
    first = report([gpu_trace(0), gpu_trace(1), gpu_trace(2, **difference)])["findings"][0]
    assert (first["kind"], first["rank"]) == ("straggler", 2)
    assert words in first["text"]


def test_real_traces_of_even_ranks_blame_nobody():
    result = report([trace("nccl_rank0.json.gz"), trace("nccl_rank1.json.gz")])
    assert [rank["of_gpu"] for rank in result["ranks"]] == [True, True]
    assert blamed(result) == []


def test_many_ranks_in_the_summary_and_the_viewer():
    files = synthetic_ranks([SLOW if rank == 37 else USUAL for rank in range(64)])
    text = gpuprof("report", files).stdout
    assert "Rank 37 holds up ranks 0-36,38-63" in one_line(text)
    assert len(text.splitlines()) < 40
    assert blamed(report(files, "--rank", 37)) == [("straggler", 37, 30)]

    gpuprof("export", files, "-f", "html", "-o", "page.html")
    with browser.opened("page.html") as page:

        def find(selector):
            return page.find_element("css selector", selector)

        browser.wait_for(page, lambda: page.execute_script("return performance.getEntriesByName('drawn').length"))
        first = find("#ranks tbody tr").text
        assert "rank 37" in first and "Blamed" in first and "extra (train.py:30)" in first
        find("#ranks tbody button").click()
        assert "extra" in find("#table tbody tr").text
        find("#ranks tbody button").click()
        assert "train.py:49" in find("#table tbody tr").text
        find("#ranks thead button").click()
        assert find("#ranks tbody td").text == "rank 0"
