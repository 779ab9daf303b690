"""Which line holds memory, which leaks it, and what ran out."""

import os
import signal

import fakecuda
import interpreters
import pytest
from gpu_support import Job, environment, warnings_of
from support import (
    DEBIAN,
    PROGRAMS,
    WORKLOADS,
    capture,
    folded,
    function_names,
    gpuprof,
    interrupt,
    marked_line,
    report,
    wait_until,
)

MIB = 1 << 20
LEAKY = "tensor_leak.py"


def findings_of(file, kind=None):
    """Those about memory. The stand-in's kernels take no time, so its GPU is always idle."""
    kinds = [kind] if kind else ["leak", "cycle", "peak", "oom"]
    return [finding for finding in report(file)["findings"] if finding["kind"] in kinds]


def bytes_on(file, metric, mark):
    rows = report(file, "--by", "line", "--metric", metric)["rows"]
    return sum(row["self"] for row in rows if row["file"].endswith(LEAKY) and row["line"] == marked_line(LEAKY, mark))


def pool_of(result, name="cuda", device=0):
    return next(pool for pool in result["memory"] if (pool["pool"], pool["device"]) == (name, device))


@pytest.mark.parametrize(
    "torch, device, way",
    [
        ("torch", "cpu", "inject"),
        ("torch", "cuda", "run"),
        ("torch", "cuda", "inject"),
        ("torch-2.1", "cpu", "run"),
        pytest.param("torch", "cpu", "run", marks=pytest.mark.long),
        pytest.param("torch-2.1", "cpu", "inject", marks=pytest.mark.long),
    ],
)
@pytest.mark.alone  # A leak is known by its steady pace.
def test_the_leak_the_cycle_and_the_peak(processes, torch, device, way):
    variables = environment(None) if device == "cuda" else None
    command = [interpreters.find(torch), WORKLOADS / LEAKY, "--seconds", 0, "--steps"]
    file = "capture.gpuprof"
    steps = 22  # Two collections, however slow the machine.
    if way == "run":
        printed = gpuprof("run", "--memory", "-o", file, "--", command, steps, env=variables).stdout
        assert f"leak ({LEAKY}:{marked_line(LEAKY, 'LEAK')})" in printed
    else:
        profiler = processes.profiler(processes.ready(command, 1000, env=variables).pid, "--memory", "--inject")
        wait_until(lambda: report(file)["quality"]["memory_events"], pause=0.3)
        wait_until(lambda: bytes_on(file, "alloc", "LEAK") >= (steps - 4) * 4 * MIB, pause=0.3)
        interrupt(profiler)
        steps = bytes_on(file, "alloc", "LEAK") // (4 * MIB)

    leak, cycle, peak = findings_of(file)
    for finding, kind in (leak, "leak"), (cycle, "cycle"), (peak, "peak"):
        assert (finding["kind"], finding["line"]) == (kind, marked_line(LEAKY, kind.upper()))
        assert finding["file"].endswith(LEAKY)
    assert leak["bytes"] == bytes_on(file, "live", "LEAK") == steps * 4 * MIB
    assert cycle["bytes"] == bytes_on(file, "alloc", "CYCLE") - bytes_on(file, "live", "CYCLE") > 0
    assert peak["bytes"] == bytes_on(file, "peak", "PEAK") == 256 * MIB
    if way == "run":
        assert cycle["bytes"] == steps // 8 * 8 * 8 * MIB
        assert bytes_on(file, "alloc", "PEAK") == steps * 256 * MIB


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.alone
def test_a_healthy_job_does_not_leak(torch_python, device):
    command = [torch_python, WORKLOADS / "train_transformer.py", "--seconds", 3]
    gpuprof("run", "--memory", "-o", "job.gpuprof", "--", command, env=environment(None) if device == "cuda" else None)
    result = report("job.gpuprof")
    assert findings_of("job.gpuprof") == []
    assert result["quality"]["memory_events"] > 1000 and result["quality"]["dropped_events"] == 0


def test_a_window_that_ends_on_the_peak_names_the_temporary(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("import torch")
    profiler = processes.profiler(job.pid, "--memory")
    job.run("""
        weights = torch.empty(100 << 20, dtype=torch.uint8)
        for step in range(3):
            small = scratch = None
            small = [torch.empty(1 << 20, dtype=torch.uint8) for _ in range(3 - step)]
            scratch = torch.empty((140 + 2 * step) << 20, dtype=torch.uint8)
            torch.empty(1 << 20, dtype=torch.uint8)
    """)
    interrupt(profiler)
    (peak,) = findings_of("capture.gpuprof", "peak")
    assert peak["bytes"] == 144 * MIB


@pytest.mark.alone
def test_a_warm_up_and_caches_are_no_leaks(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("""
        import collections, time, torch
        def block(): return torch.empty(1 << 20, dtype=torch.uint8)
        old = collections.deque([block() for _ in range(500)], 500)
        recent, warm, levelled, losses = collections.deque(maxlen=40), [], {}, []
    """)
    steps = "for i in range(100):\n    {}\n    block(); time.sleep(0.03)"
    job.captured(steps.format("old.append(block())"), "--memory")
    assert findings_of("capture.gpuprof", "leak") == []
    lines = [
        "recent.append(block())",
        "if i < 10: warm.append(block())",
        "if i < 60: levelled[i] = block()",
        "if i > 40: losses.append(block())",
    ]
    job.captured(steps.format("\n    ".join(lines)), "--memory")
    (leak,) = findings_of("capture.gpuprof", "leak")
    assert "block (commands:3), called from <module> (commands:5)," in leak["text"] and leak["bytes"] == 59 * MIB


def test_breaking_a_cycle_frees_its_tensors_at_once(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("""
        import gc, torch
        gc.disable()
        def steps(has_cycle):
            for step in range(40):
                state = {"tensor": torch.empty(1 << 20, dtype=torch.uint8)}
                if has_cycle: state["self"] = state
                del state
                if step % 10 == 9: gc.collect()
    """)
    before = pool_of(job.captured("steps(True)", "--memory"), "cpu")["peak"]["allocated"]
    assert "break it" in findings_of("capture.gpuprof", "cycle")[0]["advice"]
    after = pool_of(job.captured("steps(False)", "--memory"), "cpu")["peak"]["allocated"]
    assert (before, after) == (10 * MIB, MIB) and findings_of("capture.gpuprof") == []


def test_totals_and_lines_equal_pytorchs_own(processes, torch_python):
    job = Job(processes, python=torch_python, devices=2)
    job.run("""
        import random, torch
        before = [torch.empty(3_000_000 * (1 + i), device=i % 2) for i in range(4)]
        torch.cuda.memory._record_memory_history(stacks="python")
        for device in 0, 1: torch.cuda.reset_peak_memory_stats(device)
    """)
    result = job.captured(
        """
        choose, kept = random.Random(1), []
        def small(device): return torch.empty(choose.randrange(1, 9999), device=device)
        def large(device): return torch.zeros(choose.randrange(1, 9_999_999), device=device) + 1
        for i in range(300):
            kept.append(choose.choice([small, large])(i % 2))
            if choose.random() < 0.6: kept.pop(choose.randrange(len(kept)))
            if i == 100: del before[:2]
            if i == 200: torch.cuda.empty_cache()
        """,
        "--memory",
    )
    for device in 0, 1:
        stats, pool = job.value(f"dict(torch.cuda.memory_stats({device}))"), pool_of(result, device=device)
        assert pool["end"]["allocated"] == stats["allocated_bytes.all.current"]
        assert pool["end"]["reserved"] == stats["reserved_bytes.all.current"]
        assert pool["peak"]["allocated"] == stats["allocated_bytes.all.peak"]
        assert max(level["reserved"] for level in pool["timeline"]) == stats["reserved_bytes.all.peak"]

    gpuprof("export", "capture.gpuprof", "-o", "ours.pickle")
    theirs, ours = job.value("""[
        {b["address"]: (b["size"], [(f["name"], f["line"]) for f in b["frames"] if "::" not in f["name"]])
         for s in snapshot["segments"] for b in s["blocks"] if b["state"] == "active_allocated"}
        for snapshot in (torch.cuda.memory._snapshot(), __import__("pickle").load(open("ours.pickle", "rb")))]""")
    unattributed = sum(size for size, frames in theirs.values() if not frames)
    old = [ours.pop(address)[0] for address, (_, frames) in list(ours.items()) if frames == [("[unattributed]", 0)]]
    assert ours == {address: block for address, block in theirs.items() if block[1]} and len(ours) > 50
    assert sum(old) == unattributed
    assert folded("capture.gpuprof", "--metric", "live")["[unattributed]",] == unattributed > 0

    # Beneath the cache, the driver saw the same lines ask for its segments.
    beneath = [
        [name for name in function_names(stack) if "::" not in name][-1]
        for stack in folded("capture.gpuprof", "--metric", "alloc", "--pool", "driver")
    ]
    assert "large" in beneath and set(beneath) <= {"small", "large"}


def test_the_drivers_allocations_serve_other_libraries(processes):
    job = Job(processes)
    job.captured(
        """
        import time
        def allocate(size):
            address = u64()
            assert driver.cuMemAlloc_v2(ctypes.byref(address), u64(size)) == 0
            return address
        for _ in range(30):
            allocate(1 << 20)
            driver.cuMemFree_v2(allocate(1 << 26))
            time.sleep(0.05)
        """,
        "--memory",
    )
    live = folded("capture.gpuprof", "--metric", "live")
    assert [(stack[-2], size) for stack, size in live.items()] == [("<module> (commands:8)", 30 * MIB)]
    assert pool_of(report("capture.gpuprof"), "driver")["peak"]["allocated"] == 94 * MIB


RUNS_OUT = """
import sys, torch
def block(mib): return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
def fill(): return [torch.empty(64 << 20, dtype=torch.uint8, device="cuda") for _ in range(15)]
def pin(): return [torch.empty(33 << 20, dtype=torch.uint8, device="cuda") for _ in range(15)]
kept = fill()
if sys.argv[1] == "fragmented":
    del kept
    kept = pin()
torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
"""


@pytest.mark.parametrize(
    "state, holder",
    [("full", "960.0 MiB from <listcomp> (job.py:4)"), ("fragmented", "495.0 MiB from <listcomp> (job.py:5)")],
)
def test_a_job_that_dies_of_oom_leaves_its_cause(folder, torch_python, state, holder):
    (folder / "job.py").write_text(RUNS_OUT)
    variables = environment(None, memory_mb=1024)
    job = gpuprof("run", "--memory", "-o", "job.gpuprof", "--", torch_python, "job.py", state, env=variables, status=1)
    assert "OutOfMemoryError" in job.stderr and "asked for 200.0 MiB" in job.stdout
    first = findings_of("job.gpuprof")[0]
    assert (first["kind"], first["line"], first["bytes"]) == ("oom", 10, 200 * MIB)
    assert holder in first["text"] and ("Fragmentation is the cause" in first["text"]) == (state == "fragmented")


@pytest.mark.long
def test_expandable_segments_cure_fragmentation(folder, torch_python):
    (folder / "job.py").write_text(RUNS_OUT)
    variables = environment(None, memory_mb=1024) | {
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
        "LD_LIBRARY_PATH": str(fakecuda.FOLDER / "nvml"),
    }
    gpuprof("run", "--memory", "-o", "job.gpuprof", "--", torch_python, "job.py", "fragmented", env=variables)
    assert findings_of("job.gpuprof", "oom") == []


LEAKS_UNTIL_IT_FAILS = """
import torch
model, kept = torch.nn.Linear(1024, 1024, device="cuda"), []
for step in range(200):
    out = model(torch.empty(2048, 1024, device="cuda"))
    out.sum().backward()
    kept.append(out)
"""


def test_a_leak_that_fills_the_device_at_once_is_the_cause(folder, torch_python):
    (folder / "job.py").write_text(LEAKS_UNTIL_IT_FAILS)
    variables = environment(None, memory_mb=1024)
    gpuprof("run", "--memory", "-o", "job.gpuprof", "--", torch_python, "job.py", env=variables, status=1)
    oom, leak = findings_of("job.gpuprof")
    assert (oom["kind"], oom["line"], leak["kind"], leak["line"]) == ("oom", 5, "leak", 5)
    assert "because of a leak" in oom["text"] and "ragmentation" not in oom["text"] and leak["bytes"] > 800 * MIB


@pytest.mark.parametrize("torch", ["torch", "torch-2.1"])
def test_pytorchs_errors_and_its_own_profiling_pass_through(processes, torch):
    job = Job(processes, python=interpreters.find(torch), no_driver=True)
    job.run("import torch")
    result = job.captured(
        """
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
            kept = torch.ones(1 << 20)
        try: torch.empty(1 << 48, dtype=torch.uint8)
        except RuntimeError as error: message = str(error)
        """,
        "--memory",
        "--native-events",
    )
    assert job.value("sum(event.self_cpu_memory_usage for event in profile.key_averages())") == 4 * MIB
    assert "can't allocate memory" in job.value("message")
    assert [(f["kind"], f["line"], f["bytes"]) for f in result["findings"]] == [("oom", 4, 1 << 48)]
    ((stack, size),) = folded("capture.gpuprof", "--metric", "live").items()
    assert size == 4 * MIB and "aten::ones" in stack


def test_an_unknown_build_is_reported(processes):
    job = Job(processes)
    job.run(f"unknown = ctypes.CDLL('{PROGRAMS}/libc10.so')")
    warnings = warnings_of(job.captured("unknown.allocate(); __import__('time').sleep(0.3)", "--memory"))
    assert "no hook for its CPU allocator's allocations" in warnings and "have an unknown layout" in warnings
    job.finish()


@pytest.mark.alone
def test_dropped_events_are_counted_and_blame_no_line(processes, folder, torch_python):
    job, daemon = Job(processes, python=torch_python), processes.daemon(folder)
    job.run("import torch; torch.ones(1, device='cuda')")
    profiler = processes.profiler(job.pid, "--socket", daemon.socket, "--no-native", "--memory")
    daemon.send_signal(signal.SIGSTOP)
    job.run("for _ in range(200_000): torch.empty(1000)")
    daemon.send_signal(signal.SIGCONT)
    profiler.send_signal(signal.SIGINT)
    assert profiler.wait() == 0
    result = report("capture.gpuprof")
    assert result["quality"]["dropped_events"] > 0 and result["findings"] == []
    assert result["quality"]["memory_events"] + result["quality"]["dropped_events"] == 400_000


def test_without_the_agent_or_the_flag_it_says_how(processes, torch_python):
    target = processes.python(torch_python, "import time, torch; print('ready', flush=True); time.sleep(999)")
    assert "--inject" in warnings_of(report(capture(target.pid, "--memory")))
    assert "--memory" in gpuprof("report", "capture.gpuprof", "--metric", "live").stderr
    assert "--memory" in gpuprof("export", "capture.gpuprof", "-o", "none.pickle", status=1).stderr
    assert not os.path.exists("none.pickle")
    gpuprof("run", "--memory", "--no-agent", "--", DEBIAN, status=2)
