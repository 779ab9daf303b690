"""Four ranks of DDP under PyTorch's "nccl" backend, on the stand-ins for CUDA and NCCL."""

import socket
from pathlib import Path

import fakecuda
import interpreters
import pytest
from gpu_support import environment, warnings_of
from support import WORKLOADS, capture, dump, marked_line, report, wait_until

pytestmark = pytest.mark.alone

JOB = "ddp_nccl.py"
FAULTS = ["late", "unordered", "incomplete", "unknown", "drift", "dropped", "tsc", "enable_waits", "disable_waits"]


class Ranks:
    """Without a launcher, they end with the test."""

    def __init__(self, processes, python, wait="item", variables=None, **settings):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        common = environment(None, devices=4, **settings) | (variables or {})
        common.update(WORLD_SIZE="4", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        self.ranks = [
            processes.start(python, WORKLOADS / JOB, "--wait", wait, env=common | {"RANK": r, "LOCAL_RANK": r})
            for r in "0123"
        ]
        assert all(rank.stdout.readline().startswith("ready") for rank in self.ranks)
        self.pids = ",".join(str(rank.pid) for rank in self.ranks)
        self.await_steps()

    def steps(self):
        return int(Path("steps").exists() and Path("steps").read_text() or 0)

    def await_steps(self):
        before = self.steps()
        wait_until(lambda: self.steps() > before + 2)

    def plant(self, fault):
        Path("fault.new").write_text(fault)
        Path("fault.new").rename("fault")

    def await_standstill(self):
        counts = []
        wait_until(lambda: counts.append(self.steps()) or counts[-3:] == [counts[-1]] * 3, pause=0.25)


def blamed(result):
    return [(f["kind"], f["rank"], f["line"]) for f in result["findings"] if f["kind"] in ("straggler", "hang")]


def assert_every_kernel_has_its_line(file):
    result = report(file, "--by", "stack", "--metric", "gpu", "--limit", 0)
    assert sorted(gpu["rank"] for gpu in result["gpus"] if gpu["events"]) == [0, 1, 2, 3]
    # Each launching thread may have been inside a call as the window opened.
    assert result["quality"]["launch_not_seen"] <= 8
    stacks = [row["name"] for row in result["rows"] if not row["name"].startswith("[launch not seen]")]
    assert [stack for stack in stacks if f"train_step ({WORKLOADS / JOB}:" not in stack] == []
    reductions = [stack for stack in stacks if "ncclDevKernel_AllReduce" in stack]
    assert reductions and all(f"{JOB}:{marked_line(JOB, 'BACKWARD')})" in stack for stack in reductions)
    return result


def take_windows(processes, job, folder, count, daemon_prefix=()):
    daemon = processes.daemon(folder, prefix=daemon_prefix)
    for _ in range(count):
        result = assert_every_kernel_has_its_line(capture(job.pids, "--inject", "--socket", daemon.socket, seconds=0.3))
        job.await_steps()
    return result


@pytest.mark.parametrize(
    "torch, variables",
    [
        ("torch", {}),
        ("torch", {"TORCH_DIST_USE_NCCL2": "0"}),
        pytest.param("torch-2.11", {}, marks=pytest.mark.long),
    ],
    ids=["nccl2", "legacy", "2.11"],
)
def test_every_kernel_has_its_line_and_the_job_goes_on(processes, folder, torch, variables):
    job = Ranks(processes, interpreters.find(torch), variables=variables)
    result = take_windows(processes, job, folder, 3)
    assert result["quality"]["dropped_events"] == 0
    assert all("CUPTI stays attached" in warning["text"] for warning in result["warnings"])


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_two_hundred_windows(processes, folder, torch_python):
    take_windows(processes, Ranks(processes, torch_python), folder, 200)


@pytest.mark.long
@pytest.mark.parametrize("fault", [*FAULTS, "nvml_hangs"])
def test_twenty_windows_under_a_fault(processes, folder, torch_python, fault):
    nvml = fakecuda.nvml_prefix(fault)
    result = take_windows(processes, Ranks(processes, torch_python, faults=fault), folder, 20, nvml)
    assert ("NVML does not answer" in warnings_of(result)) == (fault == "nvml_hangs")


WAITS = {"item": "GPU synchronization", "cpu": "GPU copy", "launch": "GPU launch"}
QUICK = {("hook", "item")}


@pytest.mark.parametrize(
    "fault, wait",
    [
        pytest.param(fault, wait, marks=[] if (fault, wait) in QUICK else pytest.mark.long)
        for fault in ("lock", "barrier", "hook")
        for wait in WAITS
    ],
)
def test_a_slow_rank_and_then_a_stuck_one_are_named(processes, torch_python, fault, wait):
    job = Ranks(processes, torch_python, wait)
    assert blamed(report(capture(job.pids, seconds=2))) == []

    job.plant("slow")
    job.await_steps()
    for flags in [["--no-agent"], ["--inject"]] if (fault, wait) in QUICK else []:
        result = report(capture(job.pids, *flags, "--max-pause", 20, seconds=4))
        assert blamed(result) == [("straggler", 1, marked_line(JOB, "SLOW"))], flags

    job.plant(fault)
    job.await_standstill()
    expected = [("hang", 1, marked_line(JOB, fault.upper()))]
    for flags in ["--no-native", "--no-agent"], ["--inject"]:
        result = report(capture(job.pids, *flags, "--max-pause", 20, seconds=2))
        assert blamed(result) == expected, flags
    assert {rank["position"]["what"] for rank in result["ranks"] if rank["rank"] != 1} == {WAITS[wait]}
    if fault != "barrier":
        # The ranks spin, and may outnumber the cores. A dump that gets no native stack of one blames nobody.
        verdicts = [blamed(dump(job.pids)) for _ in range(9)]
        assert all(verdict in (expected, []) for verdict in verdicts) and verdicts.count(expected) >= 4, verdicts
