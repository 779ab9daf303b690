"""Allocations and snapshots agree with PyTorch's own figures."""

import subprocess

from gpu_check.capture import Capture, marked_frame
from gpu_check.findings import Failure, Findings
from gpu_check.rig import Rig

MIB = 1 << 20
BLOCKS = 5


def totals_in(capture: Capture) -> list[int]:
    ends = [pool["end"] for pool in capture.report()["memory"] if (pool["pool"], pool["device"]) == ("cuda", 0)]
    return [ends[0]["allocated"], ends[0]["reserved"]] if ends else []


def allocations(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    job.call("memory.reset")
    with rig.window(job, "--memory") as capture:
        job.call("memory.allocate", BLOCKS)
        found.require(job.call("memory.run_out"), "4 TiB could be allocated")
        job.call("launches.alternate", 1)
    found.equal("allocated and reserved", totals_in(capture), job.call("memory.totals"))
    found.equal("MiB kept", capture.total("self", "KEPT", metric="live") / MIB, 32 * BLOCKS)
    found.equal("MiB more at the peak", capture.total("self", "TEMPORARY", metric="peak") / MIB, 128)
    found.equal(
        "MiB from the driver", capture.total("self", "KEPT", "--pool=driver", metric="alloc") / MIB, 32 * BLOCKS
    )
    lines = [
        f"{finding['file']}:{finding['line']})" for finding in capture.report()["findings"] if finding["kind"] == "oom"
    ]
    found.require(any(line.endswith(marked_frame("TOO_LARGE")) for line in lines), "the failure is not on its line")
    capture.require_complete(found)
    job.call("memory.reset")


def expandable_segments(rig: Rig, found: Findings) -> None:
    job = rig.new_job(PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
    job.call("memory.reset")
    with rig.window(job, "--memory") as capture:
        job.call("memory.allocate", BLOCKS)
    found.equal("in use", job.call("memory.is_expandable"), True)
    found.equal("allocated and reserved", totals_in(capture), job.call("memory.totals"))
    found.equal("MiB kept", capture.total("self", "KEPT", metric="live") / MIB, 32 * BLOCKS)
    calls = capture.rows("KEPT", metric="api")
    found.between("calls of cuMemCreate", sum(row["events"] for row in calls if "cuMemCreate" in row["name"]), 1)
    # NVIDIA promises no records of such memory.
    found.note("the driver's pool is seen", any(pool["pool"] == "driver" for pool in capture.report()["memory"]))
    capture.require_complete(found)


def snapshot(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    job.call("memory.reset")
    job.call("memory.keep_history", True)
    job.call("memory.allocate", BLOCKS)
    capture = Capture(rig.gpuprof, rig.new_file("gpuprof"))
    command = [rig.gpuprof, "snapshot", "--no-daemon", "-p", str(job.popen.pid), "-o", str(capture.file)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise Failure(f"gpuprof snapshot failed:\n{result.stderr}")
    found.equal("allocated and reserved", totals_in(capture), job.call("memory.totals"))
    found.equal("MiB on their line", capture.total("self", "KEPT", metric="live") / MIB, 32 * BLOCKS)
    job.call("memory.keep_history", False)
    job.call("memory.reset")
