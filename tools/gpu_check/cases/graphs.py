"""CUDA graphs, with which CUPTI has had most of its bugs."""

from gpu_check.capture import CAPTURED_AT, OLD_CUDA, STAYS_ATTACHED, Capture
from gpu_check.findings import Findings, Skip
from gpu_check.remote import Job
from gpu_check.rig import Rig

FIRST, SECOND, ROUNDS = 2, 5, 20  # The graphs' sizes are in triples of nodes.
MIB = 1 << 20


def replay(rig: Rig, job: Job, found: Findings) -> None:
    advance, expected = job.call("graphs.replay_both", ROUNDS), ROUNDS * (FIRST + SECOND)
    # The stand-ins' kernels compute nothing.
    found.require(rig.simulated or advance == expected, f"the graphs counted to {advance}, not {expected}")


def nodes(capture: Capture, mark: str) -> int:
    # Many releases of PyTorch fill in the random generator's seed and offset before each replay.
    return sum(row["events"] for row in capture.rows(mark) if "FillFunctor<long>" not in row["name"])


def require_replays(capture: Capture, found: Findings, label: str) -> None:
    counts = [nodes(capture, "FIRST GRAPH"), nodes(capture, "SECOND GRAPH")]
    found.equal(label, counts, [3 * FIRST * ROUNDS, 3 * SECOND * ROUNDS])
    capture.require_complete(found)


def first_window(rig: Rig, found: Findings) -> None:
    # Some releases give wrong ids from the second window on, which `reattach` is there to show.
    job = rig.shared_job(never_profiled=True)
    job.call("graphs.record", "first", FIRST)
    with rig.window(job) as capture:
        job.call("graphs.record", "second", SECOND)
        replay(rig, job, found)
    require_replays(capture, found, "nodes of an older and a newer graph")
    not_replayed = [row for row in capture.rows("RECORD") if CAPTURED_AT not in row["name"]]
    found.equal("run while recording", sum(row["events"] for row in not_replayed), 0)


def reattach(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    job.call("graphs.record", "first", FIRST)
    job.call("graphs.record", "second", SECOND)
    detached = 0
    for number in range(1, 4):
        with rig.window(job, ending_in="launches.synchronize") as capture:
            replay(rig, job, found)
        require_replays(capture, found, f"window {number}")
        detached += not capture.warned(STAYS_ATTACHED)
        replay(rig, job, found)
    if capture.warned(OLD_CUDA):
        raise Skip("the agent does not finalize CUPTI before CUDA 12.6")
    found.equal("finalized", detached, 3)


def memory(rig: Rig, found: Findings) -> None:
    # The known leak is about 40 bytes a record, so a million records would pass the limit below.
    job, triples, replays = rig.shared_job(), 50, 200 if rig.simulated else 20_000
    job.call("graphs.record", "large", triples)
    with rig.window(job) as capture:
        first = job.call("graphs.replay_many", "large", replays // 10, 5)
        before = job.call("graphs.used_bytes")
        rest = job.call("graphs.replay_many", "large", replays, 30)
        growth = job.call("graphs.used_bytes") - before
    sent, dropped = 3 * triples * (first + rest), capture.quality("dropped_gpu_events")
    found.between("MiB gained", growth / MIB, float("-inf"), 32)
    found.between("nodes kept", nodes(capture, "MANY"), sent - dropped, sent)
    # Records that have lost their timestamps count as dropped.
    found.between("dropped", dropped, 0, sent // 100)
    capture.require_no_warnings(found, "dropped")
    if not rig.simulated and 3 * triples * rest < 1_000_000:
        raise Skip("too few replays for a leak to show")
