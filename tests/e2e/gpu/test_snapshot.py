"""`gpuprof snapshot`, and the exports that PyTorch's own viewers read."""

import json
import pickle
import pickletools
import time
from pathlib import Path

import interpreters
import pytest
from gpu_support import Job
from support import DEBIAN, SLEEPER, folded, gpuprof, report, run, status_of, wait_until

# All that MemoryViz's unpickler knows, of what a pickle of protocol 2 can hold.
OPCODES = {
    *"PROTO STOP MARK LONG_BINPUT LONG_BINGET EMPTY_DICT EMPTY_LIST TUPLE APPEND SETITEMS".split(),
    *"BININT LONG1 BINUNICODE NEWTRUE NEWFALSE".split(),
}

SETUP = """
    import torch
    unknown = torch.empty(5_000_000, device="cuda")
    torch.cuda.memory._record_memory_history(stacks="python")
    def 重み(): return [torch.empty(1000 * i, device=i % 2) for i in range(1, 9)]
    kept = 重み()[::3]
    def blocks(snapshot): return [
        (s["device"], s["address"], s["total_size"], s["allocated_size"], s["stream"], s["segment_type"], tuple(s["segment_pool_id"]),
         [(b["address"], b["size"], b["state"], [(f["name"], f["line"]) for f in b["frames"]]) for b in s["blocks"]])
        for s in sorted(snapshot["segments"], key=lambda s: s["address"])]
"""

READ_WITH_PYTORCH = """
import pickle, sys
from torch.cuda import _memory_viz as viz
data = pickle.load(open(sys.argv[1], "rb"))
print(viz.segsum(data), viz.trace(data), viz.memory(data, str), viz.segments(data, str), len(viz.trace_plot(data)))
"""


def load(name):
    data = Path(name).read_bytes()
    assert {opcode.name for opcode, _, _ in pickletools.genops(data)} <= OPCODES
    return pickle.loads(data)


def test_a_snapshot_equals_pytorchs_own(processes, torch_python):
    job = Job(processes, None, python=torch_python, devices=2)
    job.run(SETUP)
    assert "--inject" in gpuprof("snapshot", "-p", job.pid, "-o", "none.pickle", status=1).stderr
    assert not Path("none.pickle").exists()

    printed = gpuprof("snapshot", "-p", job.pid, "--inject", "-o", "now.pickle").stdout
    assert "GPU 1's memory" in printed and "[unattributed]" in printed
    assert job.value(
        "blocks(__import__('pickle').load(open('now.pickle', 'rb'))) == blocks(torch.cuda.memory._snapshot())"
    )
    for version in "torch", "torch-2.1":
        assert "重み" in run(interpreters.find(version), "-c", READ_WITH_PYTORCH, "now.pickle").stdout

    gpuprof("snapshot", "-p", job.pid, "-o", "now.json")
    assert json.loads(Path("now.json").read_text()) == json.loads(json.dumps(load("now.pickle")))
    total = sum(folded("now.json.gpuprof", "--metric", "live").values())
    assert total == job.value("torch.cuda.memory_allocated(0) + torch.cuda.memory_allocated(1)")

    # The job's own history goes on.
    job.run("def later(): return torch.empty(77, device='cuda')\nkept = later()")
    assert "later" in job.value("str(torch.cuda.memory._snapshot()['device_traces'][0][-9:])")


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_capture_exports_as_a_trace(processes, torch_python, device):
    job = Job(processes, python=torch_python, memory_mb=512)
    job.run(f"import torch; old = torch.empty(999_999, device='{device}')")
    job.captured(
        f"""
        def step(size): return torch.empty(size, device="{device}")
        kept = [step(1000 * i).clone() for i in range(1, 200)][::7]
        del old
        try: step(1 << 46)
        except RuntimeError: pass
        """,
        "--memory",
    )
    gpuprof("export", "capture.gpuprof", "-o", "trace.pickle")
    snapshot = load("trace.pickle")
    (trace,) = snapshot["device_traces"]
    assert [entry["action"] for entry in trace].count("alloc") == 398 and trace[-1]["action"] == "oom"
    assert abs(trace[0]["time_us"] / 1e6 - time.time()) < 600
    spans = [(s["address"], s["address"] + s["total_size"]) for s in snapshot["segments"]]
    assert all(any(low <= e["addr"] <= high - e["size"] for low, high in spans) for e in trace[:-1])
    assert all(sum(b["size"] for b in s["blocks"]) == s["total_size"] for s in snapshot["segments"])
    live = sum(segment["allocated_size"] for segment in snapshot["segments"])
    assert live == report("capture.gpuprof", "--metric", "live")["total"]
    assert "commands:3:<listcomp>" in run(torch_python, "-c", READ_WITH_PYTORCH, "trace.pickle").stdout


def test_without_the_gil_it_gives_up_and_names_the_holder(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run(
        "import torch; kept = torch.ones(9, device='cuda')\ndef hog(): ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1)"
    )
    job.begin("hog()")
    for _ in range(2):
        printed = gpuprof("snapshot", "-p", job.pid, status=1).stderr
        assert (
            "did not come in time" in printed
            and '"MainThread" of process' in printed
            and "in hog (commands:2)" in printed
        )
    threads = int(status_of(job.pid)["Threads"])
    print(file=job.process.stdin, flush=True)
    assert job.result() is None
    # The one thread that was left waiting has given the GIL back, and gone.
    wait_until(lambda: int(status_of(job.pid)["Threads"]) == threads - 1)
    gpuprof("snapshot", "-p", job.pid)
    job.finish()


def test_a_job_may_end_while_a_snapshot_waits(processes):
    job = Job(processes)
    job.begin("ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1); sys.exit(0)")
    gpuprof("snapshot", "-p", job.pid, status=1)
    job.finish()


def test_where_there_is_nothing_to_snapshot_it_says_why(processes, python):
    target = processes.python(python, SLEEPER)
    assert "has not used CUDA through PyTorch" in gpuprof("snapshot", "-p", target.pid, "--inject", status=1).stderr
    assert target.poll() is None


def test_a_job_without_cuda_or_an_agent(processes):
    assert "capture --memory" in gpuprof("snapshot", "-p", processes.python(DEBIAN, SLEEPER).pid, status=1).stderr
