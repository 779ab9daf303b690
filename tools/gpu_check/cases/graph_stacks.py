"""Each node of a replayed graph has the stack that recorded it."""

from __future__ import annotations

from typing import Any

from gpu_check.capture import CAPTURED_AT, Capture, marked_frame
from gpu_check.findings import Findings, Skip
from gpu_check.remote import Job
from gpu_check.rig import Rig

ROUNDS = 10


def recorded_on(capture: Capture, mark: str, *words: str) -> list[Any]:
    wanted = (marked_frame(mark), *words)
    return [row for row in capture.report()["rows"] if all(w in row["name"].partition(CAPTURED_AT)[2] for w in wanted)]


def replay(job: Job) -> list[int]:
    sizes: list[int] = job.call("graph_lines.replay", ROUNDS)
    return sizes


def require_lines(capture: Capture, found: Findings, sizes: list[int], label: str) -> None:
    def events(mark: str, *words: str) -> int:
        return sum(row["events"] for row in recorded_on(capture, mark, *words))

    copied = [sum(row["bytes"] for row in recorded_on(capture, f"{size} COPY NODE")) for size in ("SMALL", "LARGE")]
    found.equal(f"bytes {label}", copied, sizes)
    kernels = [
        events("SINE NODE", "aten::sin_", "sin_kernel"),
        events("SIDE NODE", "aten::cos_", "cos_kernel"),
        events("ZERO NODE", "aten::zero_"),
        events("TANH NODE", "[backward of]", "tanh_backward"),
    ]
    found.equal(f"kernels {label}", kernels, [ROUNDS] * 4)
    # One forward and one backward, at the least.
    found.between(f"cuBLAS's {label}", events("PRODUCT NODE", "aten::mm"), 2 * ROUNDS)
    # Many releases of PyTorch fill in the random generator's seed and offset before each replay.
    rest = [row for row in capture.report()["rows"] if CAPTURED_AT not in row["name"]]
    found.equal(f"others {label}", sum(row["events"] for row in rest if "FillFunctor<long>" not in row["name"]), 0)


def require_replay(capture: Capture, found: Findings) -> None:
    replays = {row["name"].partition(CAPTURED_AT)[0] for row in capture.report()["rows"]}
    found.require(all(marked_frame("REPLAY OF LINES") in stack for stack in replays), "a node lacks its replay")
    capture.require_complete(found)


def in_window(rig: Rig, found: Findings) -> None:
    # An injected agent has only CUPTI's word, where a preloaded one would also ask the driver.
    job = rig.new_job(preload=False)
    job.call("graph_lines.warm_up")
    with rig.window(job, "--inject", ending_in="launches.synchronize") as capture:
        job.call("graph_lines.record")
        sizes = replay(job)
    require_lines(capture, found, sizes, "in the window")
    require_replay(capture, found)
    # The nodes' ids must outlast CUPTI. The replay's own stack is left to `graph-reattach`.
    with rig.window(job) as capture:
        sizes = replay(job)
    require_lines(capture, found, sizes, "in the next")


def before_window(rig: Rig, found: Findings) -> None:
    job = rig.shared_job(never_profiled=True)
    if not job.call("graph_lines.driver_tells_ids"):
        raise Skip("the driver is older than CUDA 13.1")
    job.call("graph_lines.warm_up")
    job.call("graph_lines.record")
    # The agent asks for the number of nodes around each operator, which must not take longer as that grows.
    for nodes in (500, 10_000):
        found.note(f"us a node of {nodes}", job.call("graph_lines.seconds_to_record", nodes) / nodes * 1e6)
    with rig.window(job) as capture:
        sizes = replay(job)
    require_lines(capture, found, sizes, "of an older graph")
    require_replay(capture, found)
