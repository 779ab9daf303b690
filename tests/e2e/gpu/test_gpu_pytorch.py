"""PyTorch's official CUDA wheel on the stand-in."""

import itertools
import sys
from pathlib import Path

import pytest
from gpu_support import WAYS_TO_LOAD, Job, environment, events_by_name, tally, warnings_of
from support import (
    WORKLOADS,
    capture,
    folded,
    function_names,
    gpuprof,
    interrupt,
    is_subsequence,
    marked_line,
    report,
    wait_until,
)

TRAINING = "train_transformer.py"
SETUP = """
    import torch, train_transformer as job
    assert torch.version.cuda
    model, optimizer = job.build("cuda")
    def step(): job.train_step(model, optimizer, "cuda")
    step()
    def work(): return count("kernels") + count("copies") + count("memsets")
"""


def events_on_lines(file):
    """By the line that train_step() was at."""
    lines = {}
    for row in report(file, "--by", "stack", "--metric", "gpu")["rows"]:
        if row["name"].startswith("[launch not seen]"):
            continue
        frame = next(frame for frame in row["name"].split(";") if frame.startswith("train_step ("))
        line = int(frame.rpartition(":")[2][:-1])
        lines[line] = lines.get(line, 0) + row["events"]
    return lines


@pytest.mark.parametrize("way", WAYS_TO_LOAD)
def test_every_launch_is_on_its_true_line(processes, torch_python, way):
    job = Job(processes, way, python=torch_python)
    job.run(SETUP)
    # The truth, from the stand-in's own count as each line of a step goes by.
    truth = job.run("""
        result, last = {}, [None, work()]
        def trace(frame, event, argument):
            if frame.f_code is not job.train_step.__code__: return None
            if work() > last[1]: result[last[0]] = work() - last[1]
            last[:] = frame.f_lineno, work()
            return trace
        sys.settrace(trace); step(); sys.settrace(None)
    """)
    assert {marked_line(TRAINING, mark) for mark in ("FORWARD", "BACKWARD", "OPTIMIZER")} < set(truth)

    result = job.captured("for _ in range(50): step()", *["--inject"] * (way == "inject"))
    assert events_on_lines("capture.gpuprof") == {line: 50 * count for line, count in truth.items()}
    # The runtime's own calls of the driver are not counted again.
    calls = events_by_name(report("capture.gpuprof", "--metric", "api"))
    assert sum(n for name, n in calls.items() if "Synchronize" not in name) == result["quality"]["gpu_events"]


@pytest.mark.parametrize("way", WAYS_TO_LOAD)
@pytest.mark.alone
def test_a_window_in_the_middle_of_training(processes, torch_python, way):
    target = processes.ready(torch_python, WORKLOADS / TRAINING, "--seconds", 4, env=environment(way))
    file = capture(target.pid, *["--inject"] * (way == "inject"), seconds=1)
    assert "steps/s" in target.communicate()[0] and target.returncode == 0
    result = report(file)
    # Each of the two launching threads may have been inside a call as the window opened.
    begun_before = result["quality"]["launch_not_seen"]
    assert begun_before <= 2
    assert (
        sum(events_on_lines(file).values()) + begun_before == result["quality"]["gpu_events"] == tally()["traced"] > 0
    )
    assert tally()["imposed_waits"] == 0
    assert all("CUPTI stays attached" in warning["text"] for warning in result["warnings"])
    summary = gpuprof("report", file, "--verbose").stdout  # Two findings leave no room for this part otherwise.
    assert "GPU 0 (Fake GPU)" in summary and f"({TRAINING}:" in summary.partition("by the line that asked for it")[2]


@pytest.mark.alone
def test_operators_graphs_ranges_and_backward(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run(SETUP)
    job.run("""
        import time
        x = torch.ones(64, 64, device="cuda", requires_grad=True)
        class Twice(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x * 2)
            @staticmethod
            def backward(context, gradient): return gradient.sin()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph), torch.no_grad(): x.cos().cos()
        def replay(): graph.replay()
        def first(y, gradient): y.backward(gradient)
        def second(y, gradient): y.backward(gradient)
        torch.cuda.nvtx.range_push("older than the window")
    """)
    job.captured(
        """
        step(); replay()
        for _ in range(20):
            a, b = x.tanh(), Twice.apply(x)
            first(a, x); second(b, x)
        with torch.cuda.nvtx.range("inner"): time.sleep(0.2)
        torch.cuda.nvtx.range_pop()
        """,
        "--native-events",
    )
    stacks = [function_names(stack) for stack in folded("capture.gpuprof", "--metric", "gpu")]
    assert any(is_subsequence(["train_step", "forward", "aten::addmm"], stack) for stack in stacks)
    assert any(is_subsequence(["train_step", "[inferred]", "AddmmBackward0", "aten::mm"], stack) for stack in stacks)
    assert not any("gpuprof" in name or "cupti" in name for stack in stacks for name in stack)
    for kernel, callers in [
        ("cos_kernel", ["replay"]),
        ("tanh_backward", ["first", "[inferred]"]),
        ("sin_kernel", ["second", "[inferred]", "backward", "aten::sin"]),
    ]:
        found = [stack for stack in stacks if kernel in stack[-1]]
        assert found and all(is_subsequence(callers, stack) for stack in found), kernel

    ranges = folded("capture.gpuprof", "--metric", "nvtx")
    assert set(ranges) == {("older than the window",), ("older than the window", "inner")}
    assert ranges["older than the window", "inner"] >= 200_000
    assert sum(ranges.values()) < report("capture.gpuprof")["duration_us"] + 100_000


PROFILE = """
    def kernels_in(profile): return sum(event.device_type.name == "CUDA" for event in profile.events())
    def new_profile(): return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    x = torch.ones(8, device="cuda")
    def profiled():
        with new_profile() as profile:
            for _ in range(10): x.sin()
            torch.cuda.synchronize()
        return kernels_in(profile)
"""


def test_torch_profiler_works_before_and_after_windows(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("    import torch" + PROFILE)
    assert job.captured("x.cos()")["quality"]["gpu_events"] == 1
    assert job.value("profiled()") == 10

    job.run("profile = new_profile(); profile.start()")
    result = job.captured("x.cos(); torch.cuda.synchronize()")
    assert "torch.profiler is recording" in warnings_of(result) and result["rows"] == []
    assert job.value("profile.stop() or kernels_in(profile)") == 1
    # This release of it does not subscribe, so the two can take turns.
    assert job.captured("x.cos()")["quality"]["gpu_events"] == 1
    assert job.value("profiled()") == 10


def test_torch_profiler_works_after_cupti_was_detached(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("    import torch" + PROFILE)
    profiler = processes.profiler(job.pid)
    job.begin("while count('finalizes') == 0: x.cos(); torch.cuda.synchronize()")
    wait_until(lambda: report("capture.gpuprof")["quality"]["gpu_events"])
    interrupt(profiler)
    job.result()
    assert job.value("profiled()") == 10


def test_pinning_memory_is_a_call(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("import torch; x = torch.ones(1 << 20); x.cuda()")
    job.captured("x.pin_memory(); torch.cuda.cudart().cudaHostRegister(x.data_ptr(), 4 << 20, 0)")
    assert {"cudaHostAlloc", "cudaHostRegister"} <= set(events_by_name(report("capture.gpuprof", "--metric", "api")))


def test_torch_profiler_takes_over_in_a_window(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("    import torch" + PROFILE)
    result = job.captured("x.cos(); found = profiled()")
    assert job.value("found") == 10 == job.value("profiled()")
    assert result["quality"]["gpu_events"] == 1 and "was given CUPTI" in warnings_of(result)


IMPORT_ORDERS = list(itertools.permutations(["grpc", "google.protobuf.struct_pb2", "torch"]))


@pytest.mark.parametrize(
    "order",
    [IMPORT_ORDERS[0], *(pytest.param(o, marks=pytest.mark.long) for o in IMPORT_ORDERS[1:-1]), IMPORT_ORDERS[-1]],
)
def test_beside_grpcio_and_protobuf(folder, torch_python, order):
    packages = next(path for path in sys.path if path.endswith("site-packages") and Path(path, "grpc").exists())
    (folder / "job.py").write_text(f"""
import sys; sys.path.append({packages!r})
import {", ".join(order)}
from concurrent.futures import ThreadPoolExecutor
x = torch.ones(8, device="cuda")
server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("s", {{"m": grpc.unary_unary_rpc_method_handler(lambda request, _: x.sin() is None or request)}})])
server.add_insecure_port("unix:own.sock"); server.start()
Value = google.protobuf.struct_pb2.Value
print(Value.FromString(grpc.insecure_channel("unix:own.sock").unary_unary("/s/m")(Value(string_value="echo").SerializeToString())).string_value)
server.stop(0).wait()
""")
    printed = gpuprof(
        "run", "-o", "job.gpuprof", "--no-native", "--", torch_python, "job.py", env=environment(None)
    ).stdout
    assert printed.startswith("echo\n")
    assert any(
        "sin_kernel" in stack[-1] and stack[-2] == "aten::sin" and stack[-3].startswith("<lambda>")
        for stack in folded("job.gpuprof", "--metric", "gpu")
    )
