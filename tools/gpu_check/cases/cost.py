"""What a window costs the job. The times are reported, not judged."""

from gpu_check.findings import Findings
from gpu_check.rig import Rig


def slowdown(rig: Rig, found: Findings) -> None:
    job, seconds = rig.shared_job(never_profiled=True), 0.2 if rig.simulated else 2
    job.call("pace.measure", seconds / 2)
    before = job.call("pace.measure", seconds)
    with rig.window(job) as capture:
        during = job.call("pace.measure", seconds)
    attached = job.call("pace.measure", seconds)
    with rig.window(job, ending_in="launches.synchronize"):
        pass
    detached = job.call("pace.measure", seconds)
    for step in ("launch", "training step"):
        found.note(f"us a {step}", before[step])
        for when, times in ("during", during), ("left attached", attached), ("detached", detached):
            found.note(f"% more a {step} {when}", 100 * (times[step] / before[step] - 1))
    # The figures mean nothing unless the work was traced.
    found.equal("traced sines", capture.events("SINE"), during["sines"])
    capture.require_complete(found)
