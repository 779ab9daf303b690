"""The first finding names what was planted, and a healthy job gets none."""

import re
from pathlib import Path

import pytest
from gpu_support import Job
from support import (
    DEBIAN,
    WORKLOADS,
    capture,
    gpuprof,
    interrupt,
    marked_line,
    report,
    run,
    trace,
    wait_until,
)


def place(finding):
    return finding["kind"], Path(finding["file"]).name, finding["line"]


def planted(kind, workload, mark):
    return kind, workload, marked_line(workload, mark)


def capture_evidence(processes, pid, *flags, ticks=1, rounds=0):
    """Records so many ticks, and so many of the rounds that a job counts in `--progress progress`, however slow this
    machine is. What gpuprof finds has no say in when it ends. Returns the report and the summary."""
    progress = Path("progress")
    progress.touch()
    profiler = processes.profiler(pid, *flags)
    before = progress.stat().st_size
    wait_until(lambda: progress.stat().st_size >= before + rounds)
    wait_until(lambda: report("capture.gpuprof", "--limit", 1)["quality"]["ticks"] >= ticks, pause=0.25)
    summary = interrupt(profiler)[0]
    return report("capture.gpuprof"), " ".join(summary.split())


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.alone
def test_a_slow_loader_is_followed_into_its_workers(processes, torch_python, method):
    flags = ["--seconds", 200, "--start-method", method, "--progress", "progress"]
    job = processes.ready(torch_python, WORKLOADS / "slow_loader.py", flags)
    result, summary = capture_evidence(processes, job.pid, ticks=150, rounds=1)
    (finding,) = result["findings"]
    assert place(finding) == planted("data_loader", "slow_loader.py", "PLANTED") and "slow_transform" in finding["text"]
    assert f"slow_loader.py:{marked_line('slow_loader.py', 'WAIT')}" in finding["text"]
    assert method == "fork" or "persistent_workers" in finding["text"]
    assert "waiting for the DataLoader" in summary


@pytest.mark.parametrize("helper", ["bare_fork", "process"])
def test_a_fork_does_not_wait_for_the_loader_that_it_was_born_in(processes, torch_python, helper):
    source = """
        import multiprocessing, os, sys, time, torch
        def bare_fork():
            if os.fork() == 0: time.sleep(1000)
        def process(): multiprocessing.get_context("fork").Process(target=time.sleep, args=[1000]).start()
        class Shards(torch.utils.data.IterableDataset):
            def __iter__(self):
                globals()[sys.argv[1]]()
                print("ready", flush=True)
                while True: time.sleep(0.02); yield 1
        for batch in torch.utils.data.DataLoader(Shards()): pass
    """
    job = processes.python(torch_python, source, helper)
    result, _ = capture_evidence(processes, job.pid, ticks=150)
    assert len(result["processes"]) == 2
    assert [(finding["kind"], finding["pid"]) for finding in result["findings"]] == [("data_loader", job.pid)]


@pytest.mark.alone
def test_the_gil_and_the_collector(processes):
    job = processes.ready(DEBIAN, WORKLOADS / "gc_gil.py", "--seconds", 200, "--progress", "progress")
    result, _ = capture_evidence(processes, job.pid, ticks=300, rounds=3)
    first, _ = result["findings"]
    hog, churn = planted("gil", "gc_gil.py", "HOG"), planted("gc", "gc_gil.py", "CHURN")
    assert {place(finding) for finding in result["findings"]} == {hog, churn}
    assert f'"{"hog" if place(first) == hog else "churn"}"' in first["text"]
    assert 0 < first["lost_us"] <= result["duration_us"]


@pytest.mark.alone
def test_threads_of_a_server_contend_while_its_main_thread_sleeps(processes):
    job = processes.python(
        DEBIAN,
        """
        import threading, time
        def work():
            while True: sum(range(100_000))
        for _ in range(3): threading.Thread(target=work, daemon=True).start()
        print("ready", flush=True); time.sleep(1000)
        """,
    )
    result, _ = capture_evidence(processes, job.pid, "--no-native", ticks=100)
    assert [place(finding) for finding in result["findings"]] == [("gil", "script0.py", 4)]


@pytest.mark.alone
def test_the_line_that_keeps_recompiling(processes, torch_python):
    job = processes.ready(torch_python, WORKLOADS / "compile_model.py", "--seconds", 200, "--progress", "progress")
    # Each round compiles one graph. Samples cannot tell every graph from the next.
    result, summary = capture_evidence(processes, job.pid, rounds=12)
    assert place(result["findings"][0]) == planted("compile", "compile_model.py", "RECOMPILE")
    assert "keeps recompiling" in summary
    (time,) = result["compiles"]
    assert max(line["graphs"] for line in time["lines"]) >= 5
    phases = [time[f"{phase}_us"] for phase in ("dynamo", "aot_autograd", "inductor", "backend")]
    assert sum(phases) == pytest.approx(time["time_us"]) and min(phases[:2]) > sum(phases[2:])


@pytest.mark.alone
def test_a_healthy_job_gets_no_finding_from_its_start(torch_python, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")  # So that its imports collect garbage, as any job's do.
    gpuprof("run", "-o", "job.gpuprof", "--", torch_python, WORKLOADS / "train_transformer.py", "--seconds", 2)
    assert report("job.gpuprof")["findings"] == []


@pytest.mark.alone
def test_each_reason_for_an_idle_gpu(processes, torch_python):
    job = Job(processes, python=torch_python, kernel_ns=500)
    job.run("import idle_gpu; idle_gpu.item_loop(2); idle_gpu.launch_loop(2); idle_gpu.loading(2)")
    for call, kind, mark in [
        ("item_loop(20_000)", "sync", "ITEM"),
        ("launch_loop(60_000)", "launch_bound", "TINY"),
        ("slow_host(40)", "python", "HOST"),
        ("collecting(8)", "gc", "COLLECT"),
        ("loading(40)", "data_loader", "DATASET"),
    ]:
        result = job.captured(f"idle_gpu.{call}", "--no-native")
        assert place(result["findings"][0]) == planted(kind, "idle_gpu.py", mark), result["findings"]
        (gpu,) = result["gpus"]
        assert sum(share["time_us"] for share in gpu["idle"]) == pytest.approx(gpu["idle_us"])
        assert kind in [share["cause"] for share in gpu["idle"][:2]]


@pytest.mark.alone
def test_a_busy_gpu_excuses_whatever_its_host_does(processes):
    result = Job(processes).captured("""
        import gc, time
        heap = [[] for _ in range(100_000)]
        launch(microseconds=100_000, count=20)
        for _ in range(20): gc.collect()
        synchronize()
    """)
    assert result["gpus"][0]["events"] == 20 and result["findings"] == []


def test_a_gpus_time_divides_into_four_parts():
    for gpu in report(trace("nccl_rank0.json.gz"), trace("nccl_rank1.json.gz"))["gpus"]:
        parts = [gpu[f"{part}_us"] for part in ("compute", "communication", "copy", "idle")]
        assert sum(parts) == gpu["span_us"] and min(parts) > 0
        assert sum(share["time_us"] for share in gpu["idle"]) == pytest.approx(gpu["idle_us"])


def test_the_ncu_command_starts_the_same_job(processes, folder, monkeypatch):
    run(DEBIAN, "-m", "venv", "--without-pip", "my venv")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/it's here")
    monkeypatch.setenv("API_TOKEN", "a secret")
    mangled = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEEEEviT0_"
    job = Job(processes, python=folder / "my venv/bin/python")
    command = job.captured(f"""
        launch("ncclDevKernel_AllReduce", microseconds=9000); launch("{mangled}", microseconds=900); launch("small")
    """)["ncu_command"]
    assert command in gpuprof("report", "capture.gpuprof", "--verbose").stdout and "secret" not in command

    # What a shell makes of it, with an ncu that tells what it was given.
    Path("ncu").write_text('#!/bin/sh\nprintf "%s\\n" "$PWD" "$LD_LIBRARY_PATH" "$LD_PRELOAD" "$@"\n')
    Path("ncu").chmod(0o755)
    printed = run("/bin/bash", "-c", command, cwd="/", env={"PATH": str(folder)}).stdout.splitlines()
    assert printed[:2] == [str(folder), "/opt/it's here"]
    assert "libcuda.so.1" in printed[2] and "gpuprof_agent" not in printed[2]
    assert printed[-2:] == [str(folder / "my venv/bin/python"), str(WORKLOADS / "fake_launcher.py")]
    pattern = printed[printed.index("--kernel-name") + 1].removeprefix("regex:")
    assert re.search(pattern, mangled) and not re.search(pattern, mangled.replace("_add", "_mul"))


def test_without_a_kernel_there_is_no_ncu_command(processes):
    assert report(capture(Job(processes).pid, seconds=0.1))["ncu_command"] is None
