"""CPython's JIT, whose code does not keep a frame's line up to date."""

import os

import interpreters
import pytest
from support import dump, folded, gpuprof, interrupt, report, stack_of, wait_asleep, wait_until

pytestmark = pytest.mark.usefixtures("sampler")

WITH_JIT = {**os.environ, "PYTHON_JIT": "1"}

# Line 6 takes most of the time. Under the JIT, the frame mostly points to one of the two before it.
ARITHMETIC = """
    def work(count):
        a = b = 1.5
        for _ in range(count):
            a = a + 1.0
            b = (b * 0.5 + a) * 0.25 + (b * 0.125 + a) * 0.5 + (a * 0.5 - b) * 0.01 + a * b * 1e-12
    for _ in range(20): work(20000)
    print("ready", flush=True)
    while True: work(200000)
"""


@pytest.fixture(params=["conda-3.13", "conda-3.14", "conda-3.15"])
def jit_python(request):
    return interpreters.find(request.param)


def sample(processes, target, *flags):
    profiler = processes.profiler(target.pid, "-r", 1000, *flags)
    wait_until(lambda: report("capture.gpuprof")["quality"]["samples"] >= 200)
    interrupt(profiler)
    return "capture.gpuprof"


@pytest.mark.parametrize("flags", [[], ["--no-native"]])
def test_compiled_code_has_no_false_line(processes, jit_python, flags):
    target = processes.python(jit_python, ARITHMETIC, env=WITH_JIT)
    file = sample(processes, target, *flags)
    result = report(file, "--by", "line", "--metric", "samples")
    assert [(row["name"], row["line"], row.get("marker")) for row in result["rows"][:1]] == [("work", 0, "[jit]")]
    # A thread is outside compiled code for a few instructions in each call.
    assert result["rows"][0]["self"] > 0.8 * result["total"]
    assert any((row["name"], row["line"]) == ("<module>", 9) for row in result["rows"])
    assert ["PYTHON_JIT=0" in warning["fix"] for warning in result["warnings"]].count(True) == 1

    assert "work [jit] (script0.py)" in gpuprof("report", file, "--by", "line").stdout
    assert any(frame.startswith("work [jit] (") for stack in folded(file) for frame in stack)
    by_function = report(file, "--by", "function", "--no-native")["rows"]
    assert [(row["line"], "marker" in row) for row in by_function if row["name"] == "work"] == [(2, False)]


def test_without_the_jit_nothing_is_marked(processes, jit_python):
    target = processes.python(jit_python, ARITHMETIC, env={**os.environ, "PYTHON_JIT": "0"})
    result = report(sample(processes, target), "--by", "line")
    assert {row["line"] for row in result["rows"]} >= {6, 9}
    assert not any("marker" in row for row in result["rows"]) and result["warnings"] == []


def test_a_call_from_compiled_code_keeps_its_line(processes, jit_python):
    target = processes.python(
        jit_python,
        """
        import os
        def loop(sizes):
            total = 0.0
            for size in sizes:
                total = total * 0.5 + 1.0
                os.read(0, size)
                total = total + 2.0
        print("ready", flush=True)
        loop([0] * 20000 + [1])
        """,
        env=WITH_JIT,
    )
    wait_until(lambda: stack_of(dump(target.pid, "--no-native"), target.pid)["syscall"] == "read")
    wait_asleep(target.pid)
    frames = stack_of(dump(target.pid), target.pid)["frames"]
    assert any(frame["kind"] == "native" and not frame["library"] for frame in frames), "it is not in compiled code"
    assert [(f["name"], f["line"]) for f in frames if f["kind"] == "python"] == [("<module>", 10), ("loop", 7)]


@pytest.mark.parametrize("name", ["conda-3.14", "conda-3.15"])
def test_lines_come_back_when_a_thread_leaves_compiled_code(processes, name):
    target = processes.python(
        interpreters.find(name),
        """
        import itertools
        def hot():
            total = 0
            for i in range(50000): total += i
        def cold(): print("ready", flush=True); sum(itertools.repeat(0))
        hot(); cold()
        """,
        env=WITH_JIT,
    )
    frames = stack_of(dump(target.pid, "--no-native"), target.pid)["frames"]
    assert [(frame["name"], frame["line"]) for frame in frames] == [("<module>", 7), ("cold", 6)]
