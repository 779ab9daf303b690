"""A GPU's health, from the stand-in for NVML and with no agent."""

import fakecuda
import pytest
from gpu_support import Job
from support import gpuprof, interrupt, report, wait_until

FILE = "capture.gpuprof"
HEALTHY = {
    "clock_mhz": 1500,
    "max_clock_mhz": 1980,
    "peak_celsius": 60,
    "corrected_ecc_errors": 3,
    "uncorrected_ecc_errors": 0,
    "pcie_width": 16,
    "max_pcie_width": 16,
    "throttled_percent": 0,
}


@pytest.mark.parametrize(
    "fault, readings, words",
    [
        ("", HEALTHY, None),
        ("no_health", {}, None),
        (
            "hot",
            HEALTHY | {"clock_mhz": 660, "peak_celsius": 92, "throttled_percent": 100, "throttle_reason": "heat"},
            "throttled by heat for 100% of the time, to 660 of 1980 MHz, at up to 92 °C",
        ),
        (
            "power_cap",
            HEALTHY | {"clock_mhz": 660, "throttled_percent": 100, "throttle_reason": "power_limit"},
            "throttled by its power limit",
        ),
        ("xid", HEALTHY | {"xids": [74]}, "Xid 74 (an NVLink error)"),
        ("ecc", HEALTHY | {"uncorrected_ecc_errors": 2}, "2 ECC errors that could not be corrected"),
        ("narrow_link", HEALTHY | {"pcie_width": 4}, "4 lanes, where it and its slot allow 16"),
        ("lost", {"lost": True}, "fallen off the bus"),
    ],
)
def test_readings_and_findings(processes, monkeypatch, fault, readings, words):
    job = Job(processes, None)
    job.run("launch()")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fakecuda.FOLDER / "nvml"))
    monkeypatch.setenv("FAKECUDA_FAULTS", fault)
    monkeypatch.setenv("FAKECUDA_NVML_PIDS", str(job.pid))
    profiler = processes.profiler(job.pid)
    wait_until(lambda: report(FILE)["gpus"] and report(FILE)["duration_us"] > 900_000, pause=0.2)
    interrupt(profiler)
    result = report(FILE)
    assert result["gpus"][0]["health"] == readings
    assert [words in f["text"] for f in result["findings"] if f["kind"] == "gpu_health"] == [True] * bool(words)
    assert ("MHz" in gpuprof("report", FILE).stdout) == ("clock_mhz" in readings)
