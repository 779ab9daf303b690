"""Scripts written for `dyno gputrace` keep working."""

import json
import pickle
from pathlib import Path

import pytest
from gpu_support import Job
from support import DEBIAN, GPUPROF, SLEEPER, gpuprof, run
from tls_support import Authority, TlsDaemon

BUSY = """
    import threading, time
    def keep_launching():
        while True: launch("gemm"); time.sleep(0.002)
    threading.Thread(target=keep_launching, daemon=True).start()
"""


def kernels_in(path):
    return {
        event["name"] for event in json.loads(Path(path).read_text())["traceEvents"] if event.get("cat") == "kernel"
    }


@pytest.mark.alone
def test_a_file_for_each_process_up_to_the_limit(processes, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "42")
    jobs = sorted((Job(processes) for _ in range(3)), key=lambda job: job.pid)
    for job in jobs:
        job.run(BUSY)
    plain = processes.python(DEBIAN, SLEEPER)
    pids = ",".join(str(process.pid) for process in [*jobs, plain])
    flags = ["--job-id", 42, "--pids", pids, "--process-limit", 2, "--with-stacks", "--record-shapes"]
    flags += ["--profile-start-iteration-roundup", 10]
    result = gpuprof("gputrace", flags, "--log-file", "x.pt.trace.json")
    names = [f"x_{job.pid}.pt.trace.json" for job in jobs[:2]]
    assert sorted(path.name for path in Path().glob("x_*")) == sorted(names)
    assert all(kernels_in(name) == {"gemm"} and name in result.stdout for name in names)
    assert "Matched 3 processes" in result.stdout
    assert "-roundup is ignored" in result.stderr and str(jobs[2].pid) in result.stderr

    # To dyno, job 0 is no wildcard.
    nothing = ["--pids", pids, "--log-file", "y.json"]
    assert "No processes were matched" in gpuprof("gputrace", nothing).stdout
    gpuprof("gputrace", nothing, "--fail-on-no-process", status=1)
    assert not list(Path().glob("y*"))


def test_another_host_with_iterations_and_memory(processes, root, torch_python):
    authority = Authority()
    daemon = TlsDaemon(processes, authority)
    job = Job(processes, python=torch_python)
    job.run("""
        import threading, time, train_transformer as job
        model, optimizer = job.build("cuda")
        def train():
            while True: job.train_step(model, optimizer, "cuda"); time.sleep(0.01)
        threading.Thread(target=train, daemon=True).start()
    """)
    flags = ["--pids", job.pid, "--log-file", "x.json", "--iterations", 3, "--profile-memory", authority.flags()]
    result = run(GPUPROF, "--hostname", "127.0.0.1", "--port", daemon.port, "gputrace", flags)
    assert "written on this host" in result.stderr and len(kernels_in(f"x_{job.pid}.json")) > 5
    assert pickle.loads(Path(f"memory_snapshot_{job.pid}.pickle").read_bytes())["device_traces"][0]
