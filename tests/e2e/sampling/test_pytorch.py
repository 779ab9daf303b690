"""Real jobs on PyTorch's official wheel."""

import json
import re

import pytest
from support import (
    WORKLOADS,
    capture,
    folded,
    function_names,
    gpuprof,
    interrupt,
    is_subsequence,
    line_share,
    marked_line,
    report,
)

pytestmark = pytest.mark.usefixtures("sampler")

TRAINING = "train_transformer.py"


@pytest.mark.parametrize("with_daemon", [True, False])
@pytest.mark.alone
def test_the_training_lines_hold_the_main_thread(processes, folder, torch_python, with_daemon):
    daemon = ["--socket", processes.daemon(folder).socket] if with_daemon else []
    target = processes.ready(torch_python, WORKLOADS / TRAINING, "--seconds", 100)
    summary = gpuprof("capture", "--pid", target.pid, "-d", 3, "-o", "job.gpuprof", daemon).stdout

    lines = report("job.gpuprof", "--by", "line", "--thread", "MainThread")
    marks = ["FORWARD", "BACKWARD", "OPTIMIZER"]
    assert sum(line_share(lines, TRAINING, mark) for mark in marks) >= 0.9
    assert all(f"train_step ({TRAINING}:{marked_line(TRAINING, mark)})" in summary for mark in marks)


@pytest.mark.alone
def test_operators_agree_with_torch_profiler(processes, torch_python):
    # Of the very same steps: from one run to the next, the shares move by several points.
    target = processes.python(
        torch_python,
        f"""
        import json, sys, torch
        sys.path.insert(0, "{WORKLOADS}")
        from train_transformer import build, train_step
        torch.set_num_threads(1)
        model, optimizer = build("cpu")
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            print("ready", flush=True); input()
            for _ in range(80): train_step(model, optimizer, "cpu")
            print("done", flush=True); input()
        times = {{event.key: event.self_cpu_time_total for event in profile.key_averages()}}
        print(json.dumps({{name: time / sum(times.values()) for name, time in times.items()}}))
        """,
    )
    file = "capture.gpuprof"
    profiler = processes.profiler(target.pid, "-r", 500, "--max-pause", 20)
    print(file=target.stdin, flush=True)
    assert target.stdout.readline() == "done\n"
    interrupt(profiler)
    reference = json.loads(target.communicate("\n")[0])

    result = report(file, "--by", "op", "--thread", "main")
    steps = next(row["total"] for row in report(file)["rows"] if row["name"] == "train_step")
    shares = {row["name"]: row["self"] / steps for row in result["rows"]}
    for name in {"aten::mm", *sorted(reference, key=reference.get)[-5:]}:
        assert shares[name] == pytest.approx(reference[name], abs=0.05), name
    assert result["quality"]["native_rooted"] >= 0.99 * result["quality"]["native"] > 0

    stacks = [function_names(stack) for stack in folded(file)]
    assert any(is_subsequence(["train_step", "backward", "AddmmBackward0", "aten::mm"], stack) for stack in stacks)
    assert not any(name.startswith("c10::impl::") for stack in stacks for name in stack)
    # The scan once put whole stale call chains, such as a copy's, above MKL's kernels.
    in_kernels = [stack for stack in stacks if "sgemm_kernel" in stack[-1]]
    assert in_kernels
    for stack in in_kernels:
        assert [name for name in stack if name.startswith("aten::")][-1].endswith("mm"), stack


@pytest.mark.parametrize("method", ["fork", "spawn", pytest.param("forkserver", marks=pytest.mark.long)])
@pytest.mark.alone
def test_workers_of_every_epoch_are_followed(processes, torch_python, method):
    flags = ["--seconds", 0, "--epochs", 4 if method == "fork" else 2, "--start-method", method]
    target = processes.ready(torch_python, WORKLOADS / "slow_loader.py", flags)
    gpuprof("capture", "-p", target.pid, "-d", "unlimited", "-o", "job.gpuprof")
    worker_count = int(re.search(r"(\d+) workers", target.communicate()[0])[1])

    workers = {p["pid"] for p in report("job.gpuprof")["processes"] if p["role"] == "DataLoader worker"}
    assert len(workers) == worker_count
    planted = f"slow_loader.py:{marked_line('slow_loader.py', 'PLANTED')})"
    stacks = folded("job.gpuprof", "--threads", "--metric", "cpu")
    working = {stack: value for stack, value in stacks.items() if "_worker_loop" in function_names(stack)}
    slow = {stack: value for stack, value in working.items() if any(frame.endswith(planted) for frame in stack)}
    assert {stack[0] for stack in slow} == {f"[process {pid}]" for pid in workers}
    assert sum(slow.values()) > 0.7 * sum(working.values())


@pytest.mark.alone
def test_compilation_under_cprofile(processes, torch_python):
    target = processes.ready(torch_python, WORKLOADS / "compile_model.py", "--seconds", 5, "--cprofile")
    file = capture(target.pid, seconds=3)
    assert re.search(r"function calls.*\d+ recompiles", target.communicate()[0], re.S)

    lines = report(file, "--by", "line", "--thread", "main")
    assert line_share(lines, "compile_model.py", "RECOMPILE") > 0.8
    assert lines["quality"]["native_rooted"] >= 0.99 * lines["quality"]["samples"]
    compiling = [names for stack in folded(file) if "_compile" in (names := function_names(stack))]
    assert compiling
    for stack in compiling:
        hook = next(name for name in stack if "custom_eval_frame" in name)
        assert is_subsequence(["main", "run", "step", hook, "_compile"], stack)


def test_torch_profiler_is_not_disturbed(processes, torch_python):
    target = processes.python(
        torch_python,
        """
        import torch
        x = torch.ones(200, 200)
        def multiply():
            for _ in range(3000): x @ x
        print("ready", flush=True); input()
        with torch.profiler.profile(with_stack=True) as profile: multiply()
        print([event.count for event in profile.key_averages() if event.key == "aten::mm"])
        """,
    )
    profiler = processes.profiler(target.pid)
    assert target.communicate("\n")[0] == "[3000]\n"
    assert profiler.wait() == 0
    assert any(is_subsequence(["multiply", "aten::mm"], function_names(stack)) for stack in folded("capture.gpuprof"))


def test_torchrun_and_its_ranks_are_labelled(processes, folder, torch_python):
    (folder / "rank.py").write_text("import os, time; os.write(1, b'ready\\n'); time.sleep(1000)")
    flags = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", 29617, "--rdzv-id", "trial"]
    launcher = processes.ready(torch_python, "-m", "torch.distributed.run", flags, "rank.py")
    try:
        launcher.stdout.readline()
        file = capture(launcher.pid)
    finally:
        launcher.terminate()  # Its ranks are in sessions of their own.
        launcher.wait()
    labels = {(p["role"], p["rank"], p["job"]) for p in report(file)["processes"]}
    assert labels == {("launcher", None, ""), ("rank", 0, "trial"), ("rank", 1, "trial")}
    assert [row["name"] for row in report(file, "--by", "rank", "--rank", 1)["rows"]] == ["rank 1"]
