"""Work is put on the GPU that did it."""

from gpu_check.findings import Findings, Skip
from gpu_check.remote import Job
from gpu_check.rig import Rig


def first_uuids(job: Job) -> list[str]:
    uuids: list[str] = job.call("devices.uuids")
    if not uuids:
        raise Skip("this PyTorch does not tell a GPU's UUID")
    return uuids[:2]


def measure(rig: Rig, job: Job, found: Findings, uuids: list[str], label: str) -> None:
    counts = [10 * (ordinal + 1) for ordinal in range(len(uuids))]
    job.call("devices.launch", counts)
    with rig.window(job) as capture:
        job.call("devices.launch", counts)
    seen = sorted([gpu["device"], gpu["uuid"], gpu["events"]] for gpu in capture.report()["gpus"] if gpu["events"])
    found.equal(label, seen, [[i, uuid, counts[i]] for i, uuid in enumerate(uuids)])
    capture.require_complete(found)


def identity(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    measure(rig, job, found, first_uuids(job), "ordinal, UUID and kernels")


def order(rig: Rig, found: Findings) -> None:
    if rig.simulated:
        raise Skip("the stand-ins ignore CUDA_VISIBLE_DEVICES")
    uuids = first_uuids(rig.shared_job())
    if len(uuids) < 2:
        raise Skip("needs two GPUs")
    for label, visible in [("swapped", uuids[::-1]), ("first hidden", uuids[1:])]:
        measure(rig, rig.new_job(CUDA_VISIBLE_DEVICES=",".join(visible)), found, visible, label)
