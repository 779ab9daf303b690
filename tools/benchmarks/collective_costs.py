"""What collectives cost the agent, and what matching them costs a report. NCCL is the stand-in."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from agent_costs import CUPTI, STAND_INS, job, window
from analysis_costs import Usage, usage_of
from overhead import TORCH
from profilers import CACHE, GPUPROF, ROOT, WORKLOADS

RANKS_ON_A_HOST, COLLECTIVES = 8, 1000


def call_costs() -> tuple[float, float]:
    """Microseconds for a collective, and for an operator that launches one kernel, beyond a CUPTI client that does
    nothing."""
    rounds, calls = 31, 4000
    quality: dict[str, int] = {}
    loops = f"costs.collective_seconds({calls})", f"costs.operator_launch_seconds({calls})"
    # The flight recorder's own stack for each call would only add noise.
    with job(True, TORCH_FR_BUFFER_SIZE="0") as traced, job(False, TORCH_FR_BUFFER_SIZE="0") as bare:
        for target in traced, bare:
            target.value(f"{loops[0]}, {loops[1]}")
        bare.value(f"ctypes.CDLL('{CUPTI}').fakecuda_null_client()")
        with window(traced, quality):
            differences = [[traced.value(loop) - bare.value(loop) for loop in loops] for _ in range(rounds)]
    assert quality["gpu_events"] == 2 * rounds * (calls + 1), "dropping events would flatter the figure"
    collective, operator = (1e6 * statistics.median(column) for column in zip(*differences, strict=True))
    return collective, operator


def capture_one_host(folder: Path) -> None:
    variables = {"LD_PRELOAD": STAND_INS, "FAKECUDA_DEVICES": "8", "PYTHONPATH": str(WORKLOADS / "distributed")}
    command = [TORCH, WORKLOADS / "bench/counted_collectives.py"]
    with subprocess.Popen(
        command, env=os.environ | variables, cwd=folder, stdout=subprocess.PIPE, text=True, process_group=0
    ) as ranks:
        try:
            assert ranks.stdout
            with window(SimpleNamespace(pid=ranks.stdout.readline().split()[1]), {}, "--inject", file=folder / "host"):
                (folder / "go").touch()
                while len(list(folder.glob("done*"))) < RANKS_ON_A_HOST:
                    time.sleep(0.01)
        finally:
            os.killpg(ranks.pid, signal.SIGKILL)


def matching_usage(*sizes: int) -> list[Usage]:
    """Of `report --by collective` on a job of each size, in which every collective must be matched."""
    usages = []
    with tempfile.TemporaryDirectory(prefix="gpuprof-bench-") as name:
        folder = Path(name)
        capture_one_host(folder)
        subprocess.run(["protoc", "-I.", f"--python_out={folder}", "proto/capture.proto"], cwd=ROOT, check=True)
        for ranks in sizes:
            clone = [CACHE / "peers/bin/python", Path(__file__).parent / "cloning/clone_hosts.py", folder, ranks]
            subprocess.run(list(map(str, clone)), check=True)
            command = [str(GPUPROF), "report", "--json", "--by", "collective", str(folder / "job.gpuprof")]
            with (folder / "report.json").open("w+") as output:
                usages.append(usage_of([*command], output))
                output.seek(0)
                matched = sum(row["matched"] for row in json.load(output)["rows"])
            if matched != ranks * COLLECTIVES:
                raise RuntimeError(f"only {matched} collectives of {ranks} ranks were matched")
    return usages
