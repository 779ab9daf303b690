"""The names of modules are read from outside, and are right within the limits of docs/modules.md."""

import os
import re
from collections import Counter
from pathlib import Path

import interpreters
import pytest
from support import WORKLOADS, capture, folded, interrupt, wait_until

KNOWN_LAYERS = WORKLOADS / "modules/known_layers.py"

# PyTorch is installed for one interpreter. On the others, this has what gpuprof reads of its class.
MODULE_CLASS = """
class Module:
    def __init__(self): self._parameters, self._modules = {}, {}
    def add_module(self, name, module): self._modules[name] = module
    def _wrapped_call_impl(self, *args, **kwargs): return self.forward(*args, **kwargs)
    __call__ = _wrapped_call_impl
"""


@pytest.fixture(params=[*interpreters.matrix(), "torch", pytest.param("torch-2.1", marks=pytest.mark.long)])
def start(request, processes):
    Path("lib/torch/nn/modules").mkdir(parents=True)
    Path("lib/torch/nn/modules/module.py").write_text(MODULE_CLASS)
    path = WORKLOADS / "site" if request.param.startswith("torch") else Path("lib").absolute()
    python = interpreters.find(request.param)
    return lambda mode: processes.ready(python, KNOWN_LAYERS, mode, env={**os.environ, "PYTHONPATH": str(path)})


def calls():
    """Samples by (the module that was called, the frame that gpuprof gave it)."""
    counts = Counter()
    for stack, samples in folded("capture.gpuprof", "--modules", "--no-native", "--metric", "samples").items():
        shown = None
        for caller, frame in zip(stack, stack[1:], strict=False):
            if caller.startswith("_wrapped_call_impl"):
                shown = None if ".py:" in frame else frame
            if match := re.match(r"is (\S+) of (\w+) ", frame):
                counts[match.groups(), shown] += samples
    return counts


def wrong(counts):
    with_names = [(true, shown) for true, shown in counts if shown and not shown.startswith("[")]
    return [(true, shown) for true, shown in with_names if shown != "{} ({})".format(*true)]


def named(counts):
    return Counter({true[0]: n for (true, shown), n in counts.items() if shown == "{} ({})".format(*true)})


def sampled_until(processes, target, flags, is_enough):
    profiler = processes.profiler(target.pid, flags)
    wait_until(lambda: is_enough(calls()), pause=0.2)
    interrupt(profiler)
    return calls()


FAST = ["--no-native", "--rate", 5000]


@pytest.mark.parametrize(
    "flags", [FAST, pytest.param(["--rate", 300], marks=pytest.mark.long)], ids=["moving", "paused"]
)
def test_layers_that_are_called_from_one_line_are_told_apart(start, processes, flags):
    # Three seconds' worth, so that those before the first survey's end are few, also on a busy machine.
    counts = sampled_until(processes, start("steady"), flags, lambda counts: counts.total() > 3 * flags[-1])
    # A thread that runs on can, very rarely, be in a neighbouring layer for a part of the read.
    assert sum(counts[call] for call in wrong(counts)) <= (1 if flags == FAST else 0), wrong(counts)
    assert set(named(counts)) == {f"blocks.{key}{part}" for key in "01ü" for part in ("", ".inner")}
    assert named(counts).total() > 0.8 * counts.total()


@pytest.mark.parametrize(
    "flags", [FAST, pytest.param(["--rate", 300], marks=pytest.mark.long)], ids=["moving", "paused"]
)
def test_a_freed_module_leaves_its_name_to_no_other(start, processes, flags):
    counts = sampled_until(
        processes, start("replaced"), flags, lambda counts: len({name.split(".")[0] for name in named(counts)}) > 1
    )
    assert not wrong(counts)


def test_a_module_that_no_parent_holds_has_its_class(start, processes):
    target = start("loose")

    def classes(flags, samples):
        shown = Counter()
        for (true, frame), count in sampled_until(processes, target, flags, lambda c: c.total() > samples).items():
            shown[true[1], frame] += count
        return shown

    paused = classes(["--rate", 300], 40)
    assert paused["Layer", "[Layer]"] and paused["Block", "[Block]"]
    # A thread that runs on may have its next module at the address, and gpuprof soon notices that.
    for shown in (paused, classes(FAST, 1000)):
        assert shown["Layer", "[Block]"] + shown["Block", "[Layer]"] <= 2


@pytest.mark.parametrize("start", ["debian"], indirect=True)
def test_the_first_samples_lose_a_class_that_proves_doubtful(start):
    """A capture's first read is slow, and so finds the next module at the address about every other time."""
    target, counts = start("loose"), Counter()
    for _ in range(15):
        capture(target.pid, FAST, seconds=0.1)
        counts += calls()
    assert counts.total() > 0
    assert counts[("?", "Layer"), "[Block]"] + counts[("?", "Block"), "[Layer]"] <= 2


def test_a_sleeping_thread_has_names(start, processes):
    counts = sampled_until(processes, start("asleep"), [], lambda counts: counts.total() > 10)
    assert not wrong(counts)
    assert set(named(counts)) == {"blocks.0", "blocks.0.inner"}
