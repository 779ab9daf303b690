"""The hardware and the versions that the results hold for."""

from __future__ import annotations

import platform
import subprocess

from gpu_check.findings import Failure
from gpu_check.remote import Job
from gpu_check.rig import Rig

# In a process of its own: any call attaches CUPTI, and this one has crashed.
CUPTI_VERSION = """
import ctypes, sys
version = ctypes.c_uint32()
if ctypes.CDLL(sys.argv[1]).cuptiGetVersion(ctypes.byref(version)) == 0:
    print(version.value)
"""


def first_line(rig: Rig, *command: str) -> str:
    try:
        output = subprocess.check_output(command, text=True, timeout=20, env=rig.environment, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.SubprocessError):
        output = ""
    return output.partition("\n")[0] or "unknown"


def describe(rig: Rig) -> dict[str, str]:
    """Fails if there is no GPU to check. The agent stays out of it, so as not to be mistaken for that."""
    job = Job([rig.python], rig.new_file("job.log"), rig.environment)
    try:
        facts: dict[str, str] = job.call("facts.describe")
    finally:
        job.kill()
    if "problem" in facts:
        raise Failure(facts["problem"])
    driver = first_line(rig, "nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    if facts["CUPTI"]:
        version = first_line(rig, rig.python, "-c", CUPTI_VERSION, facts["CUPTI"])
        rig.cupti_version = int(version) if version.isdigit() else None
        facts["CUPTI"] = f"{version} ({facts['CUPTI']})"
    else:
        facts["CUPTI"] = "not loaded by PyTorch"
    return {
        **facts,
        "driver": driver,
        "Linux": platform.release(),
        "gpuprof": first_line(rig, rig.gpuprof, "--version").split()[-1],
    }
