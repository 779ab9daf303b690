"""Whatever ends a capture, what was sampled is kept."""

import os
import re
import signal
from pathlib import Path

import pytest
from support import (
    DEBIAN,
    FORMAT_1_CAPTURE,
    MISSING_PID,
    ROOT,
    SPINNER,
    capture,
    folded,
    gpuprof,
    gpuprof_command,
    interrupt,
    report,
    run,
    wait_for_samples,
)


@pytest.fixture
def target(processes):
    return processes.python(DEBIAN, SPINNER)


def assert_spins(file, warning=None):
    result = report(file, "--by", "line")
    assert result["rows"][0]["name"] == "spin"
    assert warning is None or any(warning in entry["text"] for entry in result["warnings"])


def test_ctrl_c_ends_it_early_and_keeps_it(processes, target):
    profiler = processes.profiler(target.pid)
    wait_for_samples()
    summary, said = interrupt(profiler)
    assert "spin (script0.py:4)" in summary and said == "Saved capture.gpuprof\n"
    assert report("capture.gpuprof")["warnings"] == []


def test_a_killed_profiler_leaves_a_file_that_opens(processes, target):
    profiler = processes.profiler(target.pid)
    wait_for_samples()
    profiler.kill()
    profiler.wait()
    assert_spins("capture.gpuprof", "cut short")
    assert "warning: capture.gpuprof was cut short" in gpuprof("report", "capture.gpuprof").stderr


def test_a_target_that_exits_midway(processes, target):
    profiler = processes.profiler(target.pid)
    wait_for_samples()
    target.kill()
    assert f"process {target.pid} exited during the capture" in profiler.communicate()[1]
    assert profiler.returncode == 0
    assert_spins("capture.gpuprof")


def test_a_cut_file_opens_with_a_warning(target):
    whole = capture(target.pid, seconds=1.2).read_bytes()
    counts = []
    for size in [1, 5, 12, *range(13, len(whole), 97), len(whole) - 1]:
        Path("cut.gpuprof").write_bytes(whole[:size])
        assert "cut short" in gpuprof("report", "cut.gpuprof").stderr
        counts.append(report("cut.gpuprof")["quality"]["samples"])
    assert counts == sorted(counts) and counts[0] == 0 < counts[-1]


@pytest.mark.parametrize("path", ["missing/out.gpuprof", ".", "/sys/kernel/notes"])
def test_an_unwritable_output_is_found_before_the_start(target, path):
    said = gpuprof("capture", "-p", target.pid, "-d", "1h", "-o", path, status=1).stderr
    assert re.match(f"gpuprof: cannot write {path}: .*\n  fix: pass -o", said)
    gpuprof("run", "-o", path, "--", "touch", "ran", status=1)
    assert not Path("ran").exists()


def test_a_failed_capture_spares_an_existing_file():
    Path("old.gpuprof").write_text("precious")
    gpuprof("capture", "-p", MISSING_PID, "-o", "old.gpuprof", status=1)
    assert Path("old.gpuprof").read_text() == "precious"


def test_on_a_full_disk_it_goes_on_elsewhere(root, target):
    os.mkdir("small")
    command = gpuprof_command(
        "capture", "-p", target.pid, "-d", 2, "-r", 5000, "--no-native", "-o", "small/out.gpuprof"
    )
    script = 'mount -t tmpfs -o size=8k none small && exec "$@"'
    said = run("unshare", "-m", "sh", "-c", script, "sh", command, status=1).stderr
    assert "No space left on device\n  fix: free some space" in said
    rescued = re.search(r"is kept in (.*)", said)[1]
    assert_spins(rescued)
    assert report(rescued)["warnings"] == [] and report(rescued)["duration_us"] >= 2e6


def test_with_no_room_anywhere_it_keeps_what_fitted(target):
    command = gpuprof_command("capture", "-p", target.pid, "-d", "1h", "--no-native", "-o", "out.gpuprof")
    said = run("prlimit", "--fsize=3000", command, status=1)
    assert "cannot write out.gpuprof" in said.stderr and "kept in out.gpuprof" in said.stderr
    assert_spins("out.gpuprof", "cut short")


@pytest.mark.parametrize(
    ("path", "cause"), [(DEBIAN, "is not a gpuprof capture"), ("missing", "No such file"), (".", "Is a directory")]
)
def test_what_is_no_capture(path, cause):
    for command in (["report"], ["export", "-f", "folded", "-o", "out.txt"]):
        assert re.search(f"{cause}.*\n  fix: ", gpuprof(*command, path, status=1).stderr)
    assert not Path("out.txt").exists()


def test_an_empty_file_is_refused_as_empty():
    Path("empty.gpuprof").touch()
    assert "empty.gpuprof is empty" in gpuprof("report", "empty.gpuprof", status=1).stderr


def test_a_hangup_under_nohup_means_nothing(processes, target):
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        profiler = processes.profiler(target.pid)
    finally:
        signal.signal(signal.SIGHUP, previous)
    profiler.send_signal(signal.SIGHUP)
    wait_for_samples()
    assert profiler.poll() is None


def test_format_version_1_still_opens():
    file = FORMAT_1_CAPTURE
    lines = (ROOT / "tests/fixtures/format-1.folded").read_text().splitlines()
    expected = {tuple(line.rpartition(" ")[0].split(";")): int(line.rpartition(" ")[2]) for line in lines}
    assert folded(file, "--threads", "--all-frames") == expected
    assert report(file)["warnings"] == []


def test_format_version_1_still_opens_with_its_events_and_steps():
    result = report(ROOT / "tests/fixtures/format-1-events.gpuprof", "--by", "kernel")
    assert [(row["name"], row["events"], row["total"], row["bytes"]) for row in result["rows"]] == [
        ("add<float>", 8, 4000, 0),
        ("ncclDevKernel_AllReduce", 4, 1200, 0),
        ("Memcpy DtoH (Device -> Pageable)", 4, 4, 256),
    ]
    assert (result["steps"][0]["rank"], result["steps"][0]["count"], result["warnings"]) == (3, 4, [])
    assert result["memory"][0]["end"]["allocated"] == 4 << 20
    assert result["ncu_command"].endswith("/usr/bin/python3 job.py")
