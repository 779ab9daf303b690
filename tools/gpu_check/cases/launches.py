"""Each launch is there once, on its own line."""

from gpu_check.capture import Capture
from gpu_check.findings import Findings, Skip
from gpu_check.rig import Rig


def require_alternation(capture: Capture, found: Findings, rounds: int, label: str = "kernels on two lines") -> None:
    found.equal(label, [capture.events("SINE"), capture.events("COSINES")], [rounds, 2 * rounds])
    capture.require_complete(found)


def eager(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    with rig.window(job, "--native-events") as capture:
        job.call("launches.alternate", 100)
        copied = job.call("launches.copy", 10)
    require_alternation(capture, found, 100)
    found.equal("launch calls", capture.events("SINE", "api") + capture.events("COSINES", "api"), 300)
    found.equal("waits", capture.events("WAIT", "api"), 1)
    found.equal("copies", capture.events("COPY"), 10)
    found.equal("bytes", capture.total("bytes", "COPY"), copied)
    found.equal(
        "under aten::sin", sum(row["events"] for row in capture.rows("SINE") if "aten::sin" in row["name"]), 100
    )


def driver(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    with rig.window(job) as capture:
        job.call("launches.through_driver", 50)
    found.equal("kernels", capture.events("DRIVER"), 50)
    found.equal("calls", capture.events("DRIVER", "api"), 50)
    rows = capture.report(by="kernel")["rows"]
    shapes = [[row["name"], shape["grid"], shape["block"]] for row in rows for shape in row.get("launches", [])]
    found.equal("name, grid and block", shapes, [["empty_kernel", [2, 3, 4], [32, 2, 1]]])
    capture.require_complete(found)


def triton(rig: Rig, found: Findings) -> None:
    if rig.simulated:
        raise Skip("the stand-ins cannot run Triton")
    job = rig.shared_job()
    if reason := job.call("facts.why_no_triton"):
        raise Skip(reason)
    job.call("triton_kernel.launch", 1)
    with rig.window(job) as capture:
        found.equal("result", job.call("triton_kernel.launch", 50), 50)
    kernels = [row for row in capture.rows("TRITON") if row["name"].rpartition(";")[2].startswith("add_one")]
    found.equal("kernels", sum(row["events"] for row in kernels), 50)
    found.equal("calls", capture.events("TRITON", "api"), 50)
    capture.require_complete(found)


def repeated_windows(rig: Rig, found: Findings) -> None:
    job, sizes, counts = rig.shared_job(), range(10, 15), []
    for rounds in sizes:
        job.call("launches.alternate", 7)  # No window may have these.
        with rig.window(job, settle=False) as capture:
            job.call("launches.alternate", rounds)
        counts.append(capture.quality("gpu_events"))
        capture.require_complete(found)
    found.equal("kernels in each", counts, [3 * rounds for rounds in sizes])


def correlation(rig: Rig, found: Findings) -> None:
    # The agent falls back on API records only once a call has come without an id. Here the window's
    # first calls are launches, so they would be lost or mixed up before it did.
    job = rig.shared_job()
    with rig.window(job) as capture:
        job.call("launches.alternate", 1000)
    require_alternation(capture, found, 1000)
    marks = {"SINE": "sin_kernel", "COSINES": "cos_kernel"}
    named = [row for mark, kernel in marks.items() for row in capture.rows(mark) if kernel in row["name"]]
    found.equal("with their line's name", sum(row["events"] for row in named), 3000)


def queued(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    job.call("long_kernels.calibrate")
    with rig.window(job) as capture:
        # The agent waits a second for unfinished work.
        began = job.call("long_kernels.block_queue", 0.7, 100)
    found.equal("long kernels", capture.events("BLOCKING"), 1)
    found.equal("queued behind it", capture.events("ENQUEUE"), 100)
    capture.require_complete(found)
    outlasted = began + capture.total("self", "BLOCKING") / 1e6 - capture.interrupted_at
    found.note("ms past the window", outlasted * 1e3)
    if outlasted < 0.3 and not found.problems:
        raise Skip("the work may have ended before tracing was switched off")


def nvtx(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    with rig.window(job) as capture:
        job.call("launches.ranges", 0.1)
    rows = {row["name"]: row for row in capture.report(metric="nvtx")["rows"]}
    found.equal("ranges", sorted(rows), ["outer", "outer;inner"])
    longest = capture.report()["duration_us"] / 1e3
    found.between("inner ms", rows.get("outer;inner", {}).get("self", 0) / 1e3, 100, longest + 100)
    capture.require_complete(found)
