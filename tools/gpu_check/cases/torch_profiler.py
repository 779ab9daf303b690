"""gpuprof agrees with torch.profiler, and does not get in its way."""

from gpu_check.findings import Failure, Findings
from gpu_check.remote import Job
from gpu_check.rig import Rig

STEPS = 20


def stop(rig: Rig, job: Job) -> dict[str, list[float]]:
    durations: dict[str, list[float]] = job.call("kineto.stop", str(rig.new_file("json")))
    return durations


def kind_of(stack: str) -> str:
    name = stack.rpartition(";")[2]
    return "copies" if name.startswith("Memcpy") else "memsets" if name.startswith("Memset") else "kernels"


def afterwards(rig: Rig, found: Findings) -> None:
    # Both measure a GPU that has just been busy, so that its clock is as high for one as for the other.
    job, warming = rig.take_job(), 0 if rig.simulated else 1
    job.call("training.train", 2)
    with rig.window(job) as capture:
        job.call("training.train_for", warming)
        job.call("training.measured_steps", STEPS)
    capture.require_complete(found)
    job.call("training.train_for", warming)
    job.call("kineto.start")
    job.call("training.measured_steps", STEPS)
    theirs = stop(rig, job)
    if not sum(theirs["kernels"]):
        raise Failure("torch.profiler got no kernels after a window")

    ours = {kind: [row for row in capture.rows("MEASURED") if kind_of(row["name"]) == kind] for kind in theirs}
    for kind, rows in ours.items():
        found.equal(kind, sum(row["events"] for row in rows), len(theirs[kind]))
    our_time = sum(row["self"] for row in ours["kernels"])
    found.note("kernel ms", our_time / 1e3)
    found.between("over torch.profiler's", our_time / sum(theirs["kernels"]), 0.8, 1.2)
    found.equal("exit status", job.finish(), 0)


def takes_over(rig: Rig, found: Findings) -> None:
    job = rig.take_job()
    with rig.window(job) as capture:
        job.call("launches.alternate", 10)
        job.call("kineto.start")
        job.call("launches.alternate", 20)
    # The end of the window must not switch off what is now torch.profiler's.
    job.call("launches.alternate", 5)
    found.equal("its kernels", len(stop(rig, job)["kernels"]), 75)
    found.equal("ours", capture.quality("gpu_events"), 30)
    found.equal("warned", capture.warned("was given CUPTI"), True)
    capture.require_complete(found, "was given CUPTI")
    found.equal("exit status", job.finish(), 0)


def left_alone(rig: Rig, found: Findings) -> None:
    job = rig.take_job()
    job.call("kineto.start")
    with rig.window(job) as capture:
        job.call("launches.alternate", 10)
    job.call("launches.alternate", 5)
    found.equal("its kernels", len(stop(rig, job)["kernels"]), 45)
    found.equal("ours", capture.quality("gpu_events"), 0)
    found.equal("warned", capture.warned("only stacks"), True)
    found.equal("exit status", job.finish(), 0)
