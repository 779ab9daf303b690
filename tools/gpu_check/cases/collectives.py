"""NCCL's collectives have their group, bytes, line and kernel, and its flight recorder can be read."""

from __future__ import annotations

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from gpu_check.capture import marked_frame
from gpu_check.findings import Findings, Skip
from gpu_check.remote import Job
from gpu_check.rig import Rig

CALLS, ELEMENTS = 20, 1 << 22


def on_all(jobs: list[Job], function: str, *arguments: object) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: job.call(function, *arguments), jobs))


def start_group(rig: Rig) -> list[Job]:
    """Of two ranks, or of one if there is one GPU."""
    jobs = [rig.new_job()]
    if len(jobs[0].call("devices.uuids")) > 1:
        jobs.append(rig.new_job())
    store = str(rig.new_file("store"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda rank: jobs[rank].call("collectives.join", store, rank, len(jobs)), range(len(jobs))))
    return jobs


def events(rig: Rig, found: Findings) -> None:
    jobs = start_group(rig)
    ranks = len(jobs)
    found.note("ranks", ranks)
    with rig.window(jobs[0], others=jobs[1:]) as capture:
        on_all(jobs, "collectives.reduce", CALLS, ELEMENTS)
        on_all(jobs, "collectives.gather", ELEMENTS)
    rows = {row["name"]: row for row in capture.report(metric="wall", by="collective")["rows"]}
    found.equal(
        "calls, bytes and group",
        {name: [row["events"], row["bytes"], row["group_size"]] for name, row in rows.items()},
        {
            "all_reduce": [ranks * CALLS, ranks * CALLS * 4 * ELEMENTS, ranks],
            "all_gather": [ranks, ranks * 2 * ELEMENTS, ranks],
        },
    )
    row = rows.get("all_reduce", {})
    found.equal("line", f"collectives.py:{row.get('line')})", marked_frame("ALL REDUCE"))
    # With one rank, NCCL launches no kernel.
    if ranks > 1:
        found.note("kernel", row.get("kernel"))
        found.equal("matched", row.get("matched"), ranks * CALLS)
        found.between("bus bandwidth, GB/s", (row.get("bus_bytes_per_second") or 0) / 1e9, 0.1, 2000)
    capture.require_complete(found)


def hang(rig: Rig, found: Findings) -> None:
    jobs = start_group(rig)
    if len(jobs) < 2:
        raise Skip("needs two GPUs")
    for job in jobs:
        job.call("collectives.disagree", job is jobs[1])
    time.sleep(2)
    pids = ",".join(str(job.popen.pid) for job in jobs)
    dumped = json.loads(subprocess.check_output([rig.gpuprof, "dump", "--no-daemon", "--json", "-p", pids]))
    if any("2.11 or later" in warning["fix"] for warning in dumped["warnings"]):
        raise Skip("needs PyTorch 2.11 or later")
    verdicts = [finding for finding in dumped["findings"] if "collective" in finding]
    seen = [(each["collective"]["problem"], f"collectives.py:{each['line']})") for each in verdicts]
    found.equal("verdict", seen, [("operation", marked_frame("ODD CALL"))])
