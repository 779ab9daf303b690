"""The ways into a job besides the LD_PRELOAD of the other cases."""

from gpu_check.capture import Capture
from gpu_check.cases.launches import require_alternation
from gpu_check.findings import Findings
from gpu_check.remote import Job
from gpu_check.rig import Rig


def two_windows(rig: Rig, job: Job, found: Findings, *flags: str) -> None:
    for label in ("first window", "second"):
        with rig.window(job, *flags) as capture:
            job.call("launches.alternate", 100)
        require_alternation(capture, found, 100, label)
    found.equal("exit status", job.finish(), 0)


def injected(rig: Rig, found: Findings) -> None:
    two_windows(rig, rig.new_job(preload=False), found, "--inject")


def forked_worker(rig: Rig, found: Findings) -> None:
    two_windows(rig, rig.new_job(preload=False, forked=True), found, "--inject")


def injection_path(rig: Rig, found: Findings) -> None:
    two_windows(rig, rig.new_job(preload=False, CUDA_INJECTION64_PATH=rig.agent), found)


def run(rig: Rig, found: Findings) -> None:
    # This window is open while CUDA starts, and while the job exits.
    capture = Capture(rig.gpuprof, rig.new_file("gpuprof"))
    job = rig.new_job(preload=False, prefix=[rig.gpuprof, "run", "--no-daemon", "-o", str(capture.file), "--"])
    job.call("launches.alternate", 100)
    found.equal("exit status", job.finish(), 0)
    require_alternation(capture, found, 101)  # One round is the job's warm-up.
