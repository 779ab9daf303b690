"""What counting a large process's pages costs it."""

import json
import subprocess
from pathlib import Path

from overhead import job
from profilers import GPUPROF, report_of


def mmap_delays(gibibytes: int) -> tuple[float, float]:
    """The longest in milliseconds, and all of them in percent of the time."""
    seconds = 30
    workload = ["bench/mapping_loop.py", str(gibibytes), str(seconds + 1)]
    with job(Path("/usr/bin/python3"), workload) as (target, file):
        command = [GPUPROF, "capture", "--no-daemon", "--no-native", "--pid", target.pid, "-d", seconds, "-o", file]
        subprocess.run([str(word) for word in command], capture_output=True, check=True)
        assert target.stdout
        delays: list[float] = json.loads(target.stdout.readline())
        assert len(report_of(file)["processes"][0]["page_counts"]) > 1, "counting nothing would flatter the figure"
    return 1000 * max(delays, default=0), 100 * sum(delays) / seconds
