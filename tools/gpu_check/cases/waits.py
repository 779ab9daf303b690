"""A window makes no job wait for its GPU, and shows the job's own waits as what they are."""

import time

from gpu_check.capture import marked_frame
from gpu_check.cases.launches import require_alternation
from gpu_check.findings import Findings
from gpu_check.rig import Rig

WINDOW_SECONDS = 0.3


def host_release(rig: Rig, found: Findings) -> None:
    # The fault that this looks for is a deadlock, which the case's time limit tells.
    job, counts = rig.shared_job(), []
    with job.repeating("waits.released_by_host"):
        for _ in range(3):
            with rig.window(job) as capture:
                time.sleep(WINDOW_SECONDS)
            counts.append(capture.events("RELEASED"))
            capture.require_no_warnings(found)
    job.call("launches.synchronize")
    found.between("fewest kernels in a window", min(counts), 1)


def cpu_loop(rig: Rig, found: Findings) -> None:
    job, rounds, seconds = rig.shared_job(), 50, 0.01
    job.call("long_kernels.calibrate")
    with rig.window(job, settle=False) as capture:
        job.call("waits.copy_in_a_loop", rounds, seconds)
    found.equal("copies", capture.events("TO HOST"), rounds)
    calls = [row for row in capture.rows("TO HOST", metric="api") if "Memcpy" in row["name"].rpartition(";")[2]]
    found.between("share of the wait in the copy", sum(row["self"] for row in calls) / 1e6 / rounds / seconds, 0.5)
    stacks = capture.rows("TO HOST", metric="wall")
    found.require(any("Memcpy" in row["name"] for row in stacks), "no sampled stack shows the copy")
    lines = [f"{one['file']}:{one['line']})" for one in capture.report()["findings"] if one["kind"] == "sync"]
    found.require(any(line.endswith(marked_frame("TO HOST")) for line in lines), "no `sync` finding is on its line")
    capture.require_complete(found)


def deep_queue(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    job.call("long_kernels.calibrate")
    with rig.window(job, ending_in="waits.timed_launch") as capture:
        job.call("waits.fill_queue", 3, 30)
    found.between("ms of the longest launch", 1e3 * job.call("waits.timed_launch"), 0, 500)
    found.between("outlasted the window", capture.quality("unfinished_gpu_events"), 1)
    capture.require_complete(found)
    job.call("launches.synchronize")


def attach_in_long_kernel(rig: Rig, found: Findings) -> None:
    job = rig.new_job(preload=False)
    job.call("long_kernels.calibrate")
    job.call("waits.fill_queue", 2 if rig.simulated else 10, 1)
    with job.repeating("waits.timed_launch"), rig.window(job, "--inject") as capture:
        time.sleep(WINDOW_SECONDS)
    found.between("ms of the longest launch", 1e3 * job.call("waits.timed_launch"), 0, 500)
    found.between("samples", capture.quality("samples"), 1)
    found.note("attaching waited for the GPU", capture.warned("waiting for the GPU") or capture.warned("begin late"))
    job.call("launches.synchronize")
    with rig.window(job) as capture:
        job.call("launches.alternate", 100)
    require_alternation(capture, found, 100, "in the next window")
