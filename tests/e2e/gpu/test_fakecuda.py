"""The stand-ins themselves: the agent's tests mean nothing unless these pass."""

import json
import signal
import textwrap
from pathlib import Path

import fakecuda
import pytest
from support import DEBIAN, WORKLOADS, run

# A CUPTI client in plain Python. It collects (kind, start, end) of each record.
CLIENT = """
import os, time
from ctypes import *
cuda = CDLL(None)
records, buffers = [], []

@CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
def lend(buffer, size, most):
    buffers.append(create_string_buffer(4096))
    buffer[0], size[0] = addressof(buffers[-1]), 4096

@CFUNCTYPE(None, c_void_p, c_uint, c_void_p, c_size_t, c_size_t)
def read(context, stream, buffer, size, used):
    record = c_void_p()
    while cuda.cuptiActivityGetNextRecord(c_void_p(buffer), c_size_t(used), byref(record)) == 0:
        kind = c_uint.from_address(record.value).value
        records.append((kind, *((c_uint64 * 2).from_address(record.value + 16) if kind == 10 else (0, 0))))

def trace(lend=lend, read=read):
    cuda.cuptiActivityRegisterCallbacks(lend, read)
    cuda.cuptiActivityEnable(10)

def launch(count=1, ns=1000):
    cuda.fakecuda_launch(b"kernel", c_uint64(ns), 0, 0, count)

def subscribe():
    handle = c_void_p()
    return cuda.cuptiSubscribe(byref(handle), None, None), handle
"""


def client(source, status=0, **settings):
    return run(DEBIAN, "-c", CLIENT + textwrap.dedent(source), env=fakecuda.environment(**settings), status=status)


def pytorch(python, source, **settings):
    start = "import ctypes, torch\ncount = ctypes.CDLL(None).fakecuda_count\n"
    run(python, "-c", start + textwrap.dedent(source), env=fakecuda.environment(**settings))


def test_pytorch_trains(torch_python):
    env = fakecuda.environment(tally="tally.json")
    assert "steps/s" in run(torch_python, WORKLOADS / "train_transformer.py", "--seconds", 0.2, env=env).stdout
    tally = json.loads(Path("tally.json").read_text())
    assert tally["kernels"] > 100 and tally["copies"] > 0 and tally["traced"] == 0


def test_torch_profiler_sees_every_kernel(torch_python):
    source = """
        layer, x = torch.nn.Linear(8, 8).cuda(), torch.ones(4, 8, device="cuda")
        before = count(b"kernels")
        with torch.profiler.profile() as profile:
            layer(x).relu().sum().backward()
        on_gpu = [event for event in profile.events() if event.device_type.name == "CUDA"]
        kernels = [event for event in on_gpu if not event.name.startswith("Mem")]
        assert len(kernels) == count(b"kernels") - before > 4, kernels
        assert all(abs(kernel.device_time - 200) < 10 for kernel in kernels), kernels
        assert any("at::native::reduce_kernel" in kernel.name for kernel in kernels), kernels
    """
    pytorch(torch_python, source, kernel_ns=200_000)


def test_pytorch_graphs_events_devices_and_memory(torch_python):
    source = """
        torch.cuda.memory._record_memory_history()
        x = torch.arange(4.0).cuda()
        with torch.cuda.nvtx.range("copy"):
            assert x.to("cuda:1").tolist() == [0, 1, 2, 3]

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            before = count(b"kernels")
            y = (x + 1) * 2
            assert count(b"kernels") == before
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        assert count(b"kernels") == before + 2 and start.elapsed_time(end) >= 2

        try:
            torch.empty(1 << 30, device="cuda")
        except torch.OutOfMemoryError:
            pass
        assert torch.cuda.memory_stats()["num_ooms"] == 1
        assert torch.cuda.memory._snapshot()["device_traces"][0][-1]["action"] == "oom"
    """
    pytorch(torch_python, source, devices=2, memory_mb=256, kernel_ns=1_000_000)


@pytest.mark.parametrize("release", fakecuda.CUPTI_SONAMES)
def test_only_a_forced_flush_gives_unfinished_records(release):
    source = """
        trace()
        launch(100)
        cuda.fakecuda_synchronize()
        cuda.cuptiActivityFlushAll(0)
        assert [end - start for _, start, end in records] == [1000] * 100
        assert abs(records[0][1] - time.time_ns()) < 60e9
        launch(ns=10**12)
        cuda.cuptiActivityFlushAll(0)
        assert len(records) == 100
        cuda.cuptiActivityFlushAll(1)
        assert records[100:] == [(10, 0, 0)] and cuda.fakecuda_count(b"buffers_held") == 0
    """
    client(source, cupti=release)


def test_faults():
    source = """
        trace()
        launch(100, ns=100_000)
        cuda.fakecuda_synchronize()
        cuda.cuptiActivityFlushAll(1)
        dropped = c_size_t()
        cuda.cuptiActivityGetNumDroppedRecords(None, 0, byref(dropped))
        kernels = [record for record in records if record[0] == 10]
        timed = [record for record in kernels if record[1]]
        assert (cuda.fakecuda_count(b"traced"), dropped.value, len(kernels), len(timed)) == (100, 10, 90, 81)
        assert len(records) > len(kernels) and timed != sorted(timed)
        assert all(end - start == 102_000 for _, start, end in timed)
    """
    client(source, faults="late,unordered,incomplete,unknown,drift,dropped")


@pytest.mark.parametrize(
    ("source", "settings", "rule"),
    [
        ("f = type(lend)(lambda *_: None); trace(lend=f); launch()", {}, "declined"),
        (
            "f = type(read)(lambda *_: cuda.cuptiActivityFlushAll(0)); trace(read=f); launch(); cuda.cuptiActivityFlushAll(1)",
            {},
            "inside a buffer callback",
        ),
        ("f = type(lend)(lambda *_: cuda.cuInit(0)); trace(lend=f); launch()", {}, "a callback made the driver call"),
        ("assert subscribe()[0] == 39; trace()", {"foreign_subscriber": 1}, "another tool"),
        ("trace(); launch(); cuda.cuptiFinalize()", {}, "outside an exit callback"),
        ("cuda.fakecuda_begin_capture(); cuda.cuptiFinalize()", {}, "during stream capture"),
        ("cuda.fakecuda_launch_graph(b'k', 0, 1); cuda.cuptiFinalize()", {"cupti": "11.8"}, "uses graphs"),
        ("cuda.cuptiActivityEnable(3)", {}, "serializes"),
        ("trace(); cuda.cuptiEnableDomain(0, subscribe()[1], 1)", {"cupti_version": 22}, "callback domain"),
        (
            "launch(); os.kill(os.getpid(), os.wait()[1] & 127) if os.fork() else cuda.cuptiActivityFlushAll(0)",
            {},
            "forked",
        ),
    ],
)
def test_a_broken_rule_aborts(source, settings, rule):
    stderr = client(source, status=-signal.SIGABRT, **settings).stderr
    assert stderr.startswith("fakecuda: rule broken: ") and rule in stderr
