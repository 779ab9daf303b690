"""GPU times are on the sampler's clock, and in the right unit."""

import time

from gpu_check.capture import Capture
from gpu_check.findings import Failure, Findings
from gpu_check.remote import Job
from gpu_check.rig import Rig

NAP_MS = 300


def start_ms(capture: Capture, mark: str, metric: str) -> int:
    """Of the first event on a line. Reports have no times, but they can be cut at one."""
    early, late = 0, int(capture.report()["duration_us"]) // 1000 + 1000
    while late - early > 1:
        middle = (early + late) // 2
        if capture.rows(mark, "--to", f"{middle}ms", metric=metric):
            late = middle
        else:
            early = middle
    return late


def measure(rig: Rig, job: Job, found: Findings) -> None:
    job.call("long_kernels.calibrate")
    with rig.window(job) as capture:
        seconds = job.call("long_kernels.between_naps", NAP_MS / 1e3)
    capture.require_complete(found)
    if not capture.events("LEADING"):
        raise Failure("the kernel is not in the capture")
    found.between("duration over CUDA events'", capture.total("self", "TIMED") / 1e6 / seconds, 0.95, 1.05)
    start = start_ms(capture, "LEADING", "gpu")
    found.between("ms after its launch", start - start_ms(capture, "LEADING", "api"), -1, 50)
    # The sampler saw one nap before the kernel and one after it. A late tick blurs their edges.
    for label, mark, flag in [("ms of nap before", "NAP BEFORE", "--to"), ("ms of nap after", "NAP AFTER", "--from")]:
        found.between(label, capture.total("self", mark, flag, f"{start}ms", metric="wall") / 1e3, NAP_MS - 100)


def plain(rig: Rig, found: Findings) -> None:
    measure(rig, rig.shared_job(), found)


def after_profiler(rig: Rig, found: Findings) -> None:
    job = rig.new_job(TEARDOWN_CUPTI="1")
    job.call("kineto.start")
    job.call("launches.alternate", 1)
    found.equal("torch.profiler's kernels", len(job.call("kineto.stop", str(rig.new_file("json")))["kernels"]), 3)
    # Kineto finalizes from another thread, inside a later call of the runtime.
    with job.repeating("launches.synchronize"):
        time.sleep(1)
    measure(rig, job, found)
