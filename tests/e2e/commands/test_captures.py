"""`capture --detach`, `--start-at` and `captures`."""

import json
import time
from pathlib import Path

from support import DEBIAN, SLEEPER, gpuprof, report, wait_until


def test_a_detached_capture_from_start_to_deletion(processes, folder):
    daemon = ["--socket", processes.daemon(folder).socket]
    job = processes.python(DEBIAN, SLEEPER)

    def listed():
        return json.loads(gpuprof("captures", "list", "--json", daemon).stdout)["captures"]

    (name,) = gpuprof("capture", "-p", job.pid, "-d", "unlimited", "--detach", daemon).stdout.split()
    assert [(c["id"], c["state"], c["pids"]) for c in listed()] == [(name, "running", [job.pid])]
    assert gpuprof("captures", "list", daemon).stdout.splitlines()[1].split()[0] == name
    wait_until(lambda: listed()[0]["bytes"] > 100)
    gpuprof("captures", "stop", name, daemon)
    assert "nap" in gpuprof("captures", "fetch", name, "-o", "job.svg", daemon).stdout
    assert "nap" in Path("job.svg").read_text() and report("job.svg.gpuprof")["warnings"] == []

    assert "with the id 00" in gpuprof("captures", "stop", "00", daemon, status=1).stderr
    assert "with the id 00" in gpuprof("captures", "delete", name, "00", daemon, status=3).stderr
    assert listed() == []
    gpuprof("captures", "fetch", name, "-o", "gone.gpuprof", daemon, status=1)
    assert not Path("gone.gpuprof").exists()


def test_what_needs_a_daemon_or_an_id_says_so(processes):
    job = processes.python(DEBIAN, SLEEPER)
    for command in ["capture", "-p", job.pid, "--detach"], ["captures", "list"], ["captures", "fetch", "00"]:
        assert "gpuprofd" in gpuprof(*command, status=1).stderr
    assert "needs a capture's id" in gpuprof("captures", "fetch", status=2).stderr
    assert "excludes" in gpuprof("capture", "-p", job.pid, "--detach", "-o", "x", status=2).stderr


def test_a_window_at_a_set_time(processes):
    job = processes.python(DEBIAN, SLEEPER)
    start = int(time.time()) + 3
    when = time.strftime("%Y-%m-%dT%H:%M:%S+02:00", time.gmtime(start + 7200))
    gpuprof("capture", "-p", job.pid, "--start-at", when, "-d", 0.1, "-o", "job.gpuprof")
    assert start + 0.1 <= time.time() < start + 60
    assert report("job.gpuprof")["duration_us"] < 1_000_000
    for text, reason in ("2020-01-01 10:00", "has passed"), ("soon", "such as 14:30"):
        assert reason in gpuprof("capture", "-p", job.pid, "--start-at", text, status=2).stderr
