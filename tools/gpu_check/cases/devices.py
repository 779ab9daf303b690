"""Work is put on the GPU that did it, and NVML's readings of that GPU are right."""

import subprocess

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


# What does not change under load, by our key and by nvidia-smi's.
CONSTANTS = {
    "max_clock_mhz": "clocks.max.sm",
    "max_pcie_width": "pcie.link.width.max",
    "uncorrected_ecc_errors": "ecc.errors.uncorrected.volatile.total",
}


def nvml(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    with rig.window(job) as capture:
        job.call("training.train_for", 1.5)
    gpu = next(gpu for gpu in capture.report()["gpus"] if gpu["events"])
    health = gpu["health"]
    found.note("readings", health)
    found.between("utilisation, %", gpu["utilization_percent"] or 0, 1, 100)
    found.between("clock, MHz", health.get("clock_mhz", 0), 100, health.get("max_clock_mhz", 0))
    found.between("temperature", health.get("peak_celsius", 0), 5, 110)
    found.equal("findings", [f["text"] for f in capture.report()["findings"] if f["kind"] == "gpu_health"], [])
    if rig.simulated:
        return
    query = ["nvidia-smi", "-i", gpu["uuid"], f"--query-gpu={','.join(CONSTANTS.values())}"]
    theirs = subprocess.check_output([*query, "--format=csv,noheader,nounits"], text=True).split(",")
    for column, key in enumerate(CONSTANTS):
        found.equal(key, health.get(key), int(theirs[column]) if theirs[column].strip().isdigit() else None)
