"""PyTorch's operators in the stacks of events, backward tied to forward, and shapes."""

import collections
import json
from pathlib import Path

import interpreters
import kineto_operators
import pytest
from gpu_support import Job, warnings_of
from kineto_operators import EVALUATE
from support import folded, function_names, gpuprof, interrupt, is_subsequence, report

FILE = "capture.gpuprof"
TRAINING = """
    import torch, train_transformer as job
    model, optimizer = job.build("cuda")
    def step(): job.train_step(model, optimizer, "cuda")
    step()
"""
HAS_CALLBACKS = "bool(ctypes.CDLL('libtorch_cpu.so')._ZN2at18hasGlobalCallbacksEv() & 1)"


def stacks_of(metric, *flags):
    rows = report(FILE, "--by", "stack", "--metric", metric, *flags)["rows"]
    return [(function_names(row["name"].split(";")), row) for row in rows]


def rows_by_name(*flags):
    return {row["name"]: row for row in report(FILE, "--by", "op", *flags)["rows"]}


@pytest.mark.parametrize("release", ["torch", pytest.param("torch-2.11", marks=pytest.mark.long)])
def test_operators_shapes_and_forward_operators_equal_torch_profilers(processes, torch_python, release):
    job = Job(processes, "inject", python=interpreters.find(release))
    job.run(TRAINING)
    assert "operators" not in warnings_of(job.captured("step()", "--inject", "--shapes"))
    job.run("""
        with torch.profiler.profile(record_shapes=True) as profiler: step()
        profiler.export_chrome_trace("theirs.json")
    """)
    gpuprof("export", FILE, "-f", "chrome", "-o", "ours.json")
    theirs = kineto_operators.with_shapes("theirs.json")
    assert kineto_operators.with_shapes("ours.json") == theirs and len(theirs) > 30

    ours = collections.Counter()
    for row in report(FILE, "--by", "stack", "--metric", "gpu")["rows"]:
        *outer, operator, kernel = row["name"].split(";")
        node = next((at for at, name in enumerate([*outer, operator]) if name.startswith(EVALUATE)), None)
        ours[kineto_operators.kernel_of(kernel), operator, outer[node - 1] if "[backward of]" in outer else None] += (
            row["events"]
        )
    theirs = kineto_operators.with_forward("theirs.json")
    assert ours == theirs and sum(forward is not None for *_, forward in theirs) > 10


def test_all_work_and_allocations_have_operators_and_backward_its_forward_line(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run(TRAINING)
    job.run("""
        x = torch.ones(64, 64, device="cuda", requires_grad=True)
        def early(): return x.tanh().sum()
        def late(): return x.sigmoid().sum()
        old = early()
    """)
    job.captured("step(); (old + late()).backward()", "--memory")
    for metric in "gpu", "alloc":
        assert rows_by_name("--metric", metric).get("[no operator]") is None
    by_node = {name: stack for stack, _ in stacks_of("gpu") for name in stack if name.startswith(EVALUATE)}
    assert is_subsequence(
        ["backward", "[inferred]", "[backward of]", "late", "aten::sigmoid", "SigmoidBackward0"],
        by_node[EVALUATE + "SigmoidBackward0"],
    )
    assert not {"[backward of]", "early", "late"} & set(by_node[EVALUATE + "TanhBackward0"])

    (line,) = (row for row in report(FILE, "--by", "line", "--metric", "gpu")["rows"] if row["name"] == "late")
    assert 0 < line["backward"] < line["total"] == line["self"]
    assert "% backward" in gpuprof("report", FILE, "--by", "line", "--metric", "gpu", "--limit", "0").stdout
    # A node's time is not also that of its forward operator.
    sigmoid = rows_by_name("--metric", "gpu")["aten::sigmoid"]
    assert sigmoid["total"] == sigmoid["self"] and sigmoid["events"] == 1
    assert not job.value(HAS_CALLBACKS)


def test_ranges_scripts_functions_and_recomputation(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("""
        import asyncio, contextlib, threading, torch
        from torch.profiler import record_function
        from torch.utils.checkpoint import checkpoint
        x = torch.ones(8, device="cuda", requires_grad=True)
        script = torch.jit.CompilationUnit("def scripted(x): return x.atan()" + os.linesep).scripted
        @contextlib.contextmanager
        def named(name):
            with record_function(name): yield
        def inner(): x.acos()
        def ranges():
            with record_function("outer"):
                x.asin()
                with named("wrapped"): inner()
            x.erf()
        async def task(name, operator):
            with record_function(name):
                await asyncio.sleep(0)
                operator()
                await asyncio.sleep(0)
        async def tasks(): await asyncio.gather(task("first", x.exp), task("second", x.log))
        def handed_over():
            range = record_function("handed over").__enter__()
            thread = threading.Thread(target=range.__exit__, args=[None] * 3)
            thread.start(); thread.join()
            x.sqrt()
        class Custom(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.tan())
            @staticmethod
            def backward(context, gradient): return gradient.sinh()
        def custom(): return Custom.apply(x)
        def block(x): return x.abs().sigmoid()
        def checkpointed(): return checkpoint(block, x, use_reentrant=True)
    """)
    job.captured("""
        ranges(); asyncio.run(tasks()); handed_over(); script(x)
        custom().sum().backward(); checkpointed().sum().backward()
    """)
    stacks = [stack for stack, _ in stacks_of("gpu")]

    def around(operator):
        (stack,) = (stack for stack in stacks if stack[-2] == operator)
        return stack[:-2]

    assert around("aten::asin")[-2:] == ["ranges", "outer"]
    assert around("aten::acos")[-4:] == ["ranges", "outer", "wrapped", "inner"]
    assert around("aten::erf")[-1] == "ranges"
    assert around("aten::exp")[-2:] == ["task", "first"] and around("aten::log")[-2:] == ["task", "second"]
    assert "first" not in around("aten::log") and "handed over" not in around("aten::sqrt")
    assert "scripted" in around("aten::atan")
    assert is_subsequence(["[backward of]", "custom", "Custom", "CustomBackward", "backward"], around("aten::sinh"))
    recomputed = [stack for stack in stacks if stack[-2] == "aten::abs" and "backward" in stack]
    assert is_subsequence(["[backward of]", "checkpointed", "CheckpointFunctionBackward", "block"], recomputed[0])
    tail = ["CheckpointFunctionBackward", "[backward of]", "checkpointed", "block", "aten::sigmoid", "SigmoidBackward0"]
    assert is_subsequence(tail, around("aten::sigmoid_backward"))
    outer = rows_by_name("--metric", "gpu")["outer"]
    assert outer["self"] == 0 < outer["total"]


@pytest.mark.parametrize("release", ["torch", "torch-2.1"])
@pytest.mark.alone
def test_on_the_cpu_backward_goes_to_its_forward_line_and_steps_are_exact(processes, torch_python, release):
    target = processes.python(
        interpreters.find(release),
        """
        import sys, torch
        torch.set_num_threads(1)
        weights = [torch.randn(size, size, requires_grad=True) for size in (384, 48)]
        optimizer = torch.optim.SGD(weights[1:], 0)
        def wide(): return (weights[0] @ weights[0]).sum()
        def narrow(): return (weights[1] @ weights[1]).sum()
        def train(steps):
            for _ in range(steps):
                for _ in range(2): (wide() + narrow()).backward()
                optimizer.step()
        train(1)
        print("ready", flush=True)
        for line in sys.stdin: print(train(int(line)), flush=True)
        """,
    )
    for flags in [], ["--no-native"]:
        profiler = processes.profiler(target.pid, "--inject", "--rate", 300, *flags)
        print(101, file=target.stdin, flush=True)
        target.stdout.readline()
        assert "warning" not in interrupt(profiler)[1]
        result = report(FILE, "--by", "phase")
        (steps,) = result["steps"]
        assert (steps["count"], steps["sampled"]) == (100, False)
        (backward,) = (row["total"] for row in result["rows"] if row["name"] == "backward")
        lines = {row["name"]: row for row in report(FILE, "--by", "function")["rows"]}
        assert lines["wide"]["backward"] > 0.7 * backward > 7 * lines.get("narrow", {}).get("backward", 0)
        # An export that needs no timeline has the same ties.
        tied = {stack: value for stack, value in folded(FILE).items() if "[backward of]" in stack}
        assert sum(tied.values()) >= 0.99 * lines["wide"]["backward"]
        for stack in map(function_names, tied):
            nodes = {name.removeprefix(EVALUATE) for name in stack if name.endswith("Backward0")}
            assert len(nodes) == 1, stack


@pytest.mark.parametrize("release", ["torch", "torch-2.1"])
def test_flops_equal_those_of_pytorchs_counter(processes, torch_python, release):
    job = Job(processes, "inject", python=interpreters.find(release))
    job.run("""
        import torch, torch.nn.functional as F
        from torch.utils.flop_counter import FlopCounterMode
        def new(*sizes): return torch.randn(*sizes, requires_grad=True)
        def products():
            F.linear(new(3, 5, 7), new(11, 7), new(11)).sum().backward()
            torch.baddbmm(new(2, 3, 5), new(2, 3, 4), new(2, 4, 5)).sum().backward()
            torch.ones(2, 3, 1, 2, 1, 2, 3, dtype=torch.bfloat16).neg()
            torch.cat([torch.ones(2), torch.ones(3, dtype=torch.int64)])
        def convolutions():
            F.conv2d(new(2, 4, 17, 13), new(6, 2, 3, 5), stride=(2, 1), padding=1, dilation=(2, 1), groups=2)
            F.conv1d(torch.ones(2, 3, 20), new(5, 3, 4), stride=3).sum().backward()
            F.conv_transpose2d(new(2, 4, 5, 6), new(4, 3, 2, 3), stride=2).sum().backward()
        def attention():
            F.scaled_dot_product_attention(new(2, 3, 5, 8), new(2, 3, 7, 8), new(2, 3, 7, 8)).sum().backward()
        def counted(function):
            with FlopCounterMode(display=False) as counter: function()
            return counter.get_total_flops()
    """)
    for function in "attention", "convolutions", "products":
        job.captured(
            f"{function}(); torch.ones(9, 9, device='meta').mm(torch.ones(9, 9, device='meta'))", "--inject", "--shapes"
        )
        gpuprof("export", FILE, "-f", "chrome", "-o", "ours.json")
        calls = [event for event in json.loads(Path("ours.json").read_text())["traceEvents"] if event["ph"] == "X"]
        flops = sum(call.get("args", {}).get("flops", 0) for call in calls)
        # The counter of 2.1 has other rules.
        assert flops == job.value(f"counted({function})") if release == "torch" or function == "products" else flops > 0
    inputs = {call["name"]: call["args"] for call in calls if call["name"] in ("aten::neg", "aten::cat")}
    assert inputs["aten::neg"] == {"Input Dims": [[2, 3, 1, 2, 1, 2, 3]], "Input type": ["c10::BFloat16"]}
    assert inputs["aten::cat"]["Input Dims"] == [[[2], [3]], []]


def test_the_table_of_operators_lists_shapes_and_rates(processes, torch_python):
    job = Job(processes, python=torch_python, kernel_us=100)
    job.run("""
        import torch
        small, large = (torch.ones(size, size, device="cuda", dtype=torch.float16) for size in (64, 1024))
        nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])
        small @ small
        model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.Linear(32, 8)).cuda().half()
        def step(): model(small).sum().backward()
    """)
    job.captured("small @ small; large @ large; large @ large; nested.neg()", "--shapes")
    rows = rows_by_name("--metric", "gpu")
    assert rows["aten::matmul"]["flops"] == rows["aten::mm"]["flops"] == 2 * (64**3 + 2 * 1024**3)
    large, small = rows["aten::mm"]["shapes"]
    assert (large["inputs"], large["calls"], small["calls"]) == ("float16[1024,1024], float16[1024,1024]", 2, 1)
    assert large["flops_per_second"] == pytest.approx(4 * 1024**3 / (large["gpu_us"] / 1e6), rel=0.02)
    text = gpuprof("report", FILE, "--by", "op", "--metric", "gpu").stdout
    assert "float16[1024,1024], float16[1024,1024]: 2 calls" in text and "TFLOP/s" in text

    job.captured("step()", "--shapes")
    modules = {row["name"]: row for row in report(FILE, "--by", "module", "--metric", "gpu")["rows"]}
    # The first layer's input needs no gradient.
    assert (modules["0"]["flops"], modules["1"]["flops"]) == (2 * 2 * 64 * 64 * 32, 3 * 2 * 64 * 32 * 8)
    assert modules["0"]["flops_per_second"] == pytest.approx(1e6 * modules["0"]["flops"] / modules["0"]["total"], 0.02)

    job.captured("for _ in range(200): step()", "--rate", 1000)
    assert "pass --metric gpu" in warnings_of(report(FILE, "--by", "module"))

    job.captured(
        """
        wide = torch.nn.Linear(512, 512)
        for _ in range(100): wide(torch.ones(512, 512))
    """,
        "--shapes",
    )
    # The module is new, so its first calls can have a row without a name.
    parts = [row for row in report(FILE, "--by", "module")["rows"] if row["class"] == "Linear"]
    flops, seconds = sum(row["flops"] for row in parts), sum(row["flops"] / row["flops_per_second"] for row in parts)
    assert flops == 100 * 2 * 512**3
    assert flops / seconds == pytest.approx(rows_by_name()["aten::linear"]["flops_per_second"])

    job.begin("while True: step()")
    flags = "--record-shapes", "--with-flops", "--with-modules"
    gpuprof("gputrace", "--pids", job.pid, "--log-file", "trace.json", flags)
    events = json.loads(Path(f"trace_{job.pid}.json").read_text())["traceEvents"]
    products = [event["args"] for event in events if event["name"] == "aten::addmm" and "flops" in event["args"]]
    assert {(call["flops"], str(call["Input Dims"][2])) for call in products} == {
        (262144, "[64, 32]"),
        (32768, "[32, 8]"),
    }
    assert any(event["name"].startswith("nn.Module: ") for event in events)
    # The job went on while the window opened and closed, and only calls whose kernels are there may count.
    kernels = sum(
        around[-1]["name"] == "aten::addmm"
        for _, around in kineto_operators.launches(f"trace_{job.pid}.json")
        if around
    )
    assert kernels == pytest.approx(len(products), abs=4)


BUSY = """
    import hashlib, os, sys, threading, torch
    torch.set_num_threads(1)
    def train():
        generator = torch.Generator().manual_seed(0)
        weight, x = (torch.randn(16, 16, generator=generator).requires_grad_() for _ in range(2))
        optimizer = torch.optim.AdamW([weight])
        for _ in range(20):
            optimizer.zero_grad()
            with torch.profiler.record_function("forward"): loss = (x @ weight).tanh().square().sum()
            loss.backward()
            optimizer.step()
        return hashlib.sha256(bytes(weight.detach().view(torch.uint8).flatten().tolist())).hexdigest()
    def in_new_thread():
        thread = threading.Thread(target=lambda: results.add(train()))
        thread.start(); thread.join()
    def profiled():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profiler:
            results.add(train())
        counts.add(sum(event.name == "aten::mm" for event in profiler.events()))
    def repeat(work):
        while not done.is_set(): work()
    results, counts, done = {train()}, set(), threading.Event()
    profiled()
    works = lambda: results.add(train()), in_new_thread, profiled
    threads = [threading.Thread(target=repeat, args=[work]) for work in works]
    for thread in threads: thread.start()
    print("ready", flush=True)
    sys.stdin.readline()
    done.set()
    for thread in threads: thread.join()
    print(len(results), len(counts))
"""


@pytest.mark.parametrize("windows", [6, pytest.param(200, marks=[pytest.mark.long, pytest.mark.timeout(900)])])
def test_windows_leave_busy_threads_and_torch_profiler_as_they_were(processes, torch_python, windows):
    target = processes.python(torch_python, BUSY)
    for window in range(windows):
        flags = [[], ["--shapes"], ["--memory"]][window % 3]
        gpuprof("capture", "-p", target.pid, "-d", 0.1, "--no-native", "--inject", "-o", FILE, *flags)
    assert target.communicate("\n")[0].split() == ["1", "1"] and target.returncode == 0


def test_a_fork_and_an_exit_in_a_window(processes, torch_python):
    job = Job(processes, "inject", python=torch_python)
    job.run("""
        import torch
        torch.set_num_threads(1)
        def child_status():
            with torch.profiler.record_function("around the fork"):
                if (pid := os.fork()) == 0: os._exit(int(torch.ones(7).sum()))
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    """)
    profiler = processes.profiler(job.pid, "--inject", "--shapes")
    assert job.value(HAS_CALLBACKS) and job.value("[child_status() for _ in range(5)]") == [7] * 5
    # It also ends well with the callbacks in place.
    job.finish()
    profiler.communicate()
