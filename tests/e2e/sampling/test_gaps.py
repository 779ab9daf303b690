"""What was not sampled, or was dropped, is shown as missing, and spoils nothing else."""

import json
from pathlib import Path

import synthetic
from gpu_support import warnings_of
from support import DEBIAN, SPINNER, capture, gpuprof, report

TORCH = "/venv/lib/python3.12/site-packages/torch"
STEP = (("step", "/job/train.py", 8, 1),)
LOADING = (*STEP, ("__next__", f"{TORCH}/utils/data/dataloader.py", 700, 690))


def test_time_put_off_by_max_pause_is_a_gap(processes, ptrace):
    target = processes.python(DEBIAN, SPINNER)
    file = capture(target.pid, "--max-pause", 0.01, seconds=2)
    result = report(file)
    quality = result["quality"]
    assert quality["unsampled_us"] > result["duration_us"] / 2
    assert abs(quality["rate_hz"] - quality["ticks"] / (result["duration_us"] / 1e6)) < 0.01
    assert f"at {quality['rate_hz']:.1f} Hz (100 asked for)" in gpuprof("report", file).stdout

    gpuprof("export", file, "-f", "chrome", "-o", "trace.json")
    slices = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if "spin" in event["name"]]
    assert 0 < sum(event["dur"] for event in slices) <= result["total"] + quality["ticks"]


def loader_finding(*files):
    return [f["text"].partition(" waiting")[0] for f in report(files)["findings"] if f["kind"] == "data_loader"]


def test_a_share_is_of_what_was_sampled_in_its_own_capture():
    waiting = synthetic.Capture(1, seconds=2).thread("MainThread", [(LOADING, 100)]).save("waiting", unsampled=0.75)
    longer = synthetic.Capture(2, seconds=60, pid=200).thread("MainThread", [(STEP, 100)]).save("longer")
    (alone,) = loader_finding(waiting)
    assert alone.startswith("MainThread spent 100% of 50") and loader_finding(waiting, longer) == [alone]


def test_a_finding_that_lacks_samples_is_said_to_be_withheld():
    made = synthetic.Capture(1, seconds=3, rate=2)
    made.chunk.info.rate_hz = 100
    result = report(made.thread("MainThread", [(LOADING, 100)]).save("rare", unsampled=0.98))
    assert result["findings"] == [] and "withheld, since it was sampled only" in warnings_of(result)


def test_drops_count_against_their_own_process():
    def starved(seed, dropped):
        made = synthetic.Capture(seed, seconds=2, pid=100 * seed).thread(
            "MainThread", [(STEP, 5, "k", 1), (LOADING, 20)]
        )
        made.events.dropped_gpu = dropped
        return made.save(f"{seed}.gpuprof")

    files = starved(1, 0), starved(2, 6)
    result = report(files)
    assert [warning["text"] for warning in result["warnings"]] == [
        "findings on why GPU 0 of process 200 was idle are withheld, since 6 of its events were dropped"
    ]
    assert "process 200 was idle are withheld" in gpuprof("report", files).stdout
