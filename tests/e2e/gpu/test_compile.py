"""torch.compile, read from outside: on its records alone, which any Python can hold, and on PyTorch itself."""

import os
import shutil
from pathlib import Path

import interpreters
import pytest
from gpu_support import Job
from support import (
    DEBIAN,
    PROGRAMS,
    ROOT,
    WORKLOADS,
    capture,
    folded,
    gpuprof,
    interrupt,
    marked_line,
    report,
    wait_until,
)

RECORDS = "dynamo_records.py"
FIRST, COSTLY, LAST = (marked_line(RECORDS, mark) for mark in ("FIRST", "COSTLY", "LAST"))
LOAD = f"from dynamo_records import *; load_pytorch({str(PROGRAMS / 'libc10.so')!r})"
CASES = ROOT / "tests/cases/speed/compiled.py"
VERSIONS = ["torch", pytest.param("torch-2.11", marks=pytest.mark.long)]


def asleep_in_kernel(processes, setup="graph, run = add_graph(id, nap)", python=DEBIAN):
    source = f"import time\n{LOAD}\ndef nap(_): print('ready', flush=True); time.sleep(1000)\n{setup}\nrun()"
    return processes.python(python, source, env={**os.environ, "PYTHONPATH": str(WORKLOADS)})


def places(entries):
    return [(Path(entry["file"]).name, entry["line"]) for entry in entries]


def compiled_lines(file, *flags):
    """The value of each line that generated code was compiled from."""
    values = {}
    for stack, value in folded(file, *flags).items():
        for frame, beneath in zip(stack, stack[1:], strict=False):
            if frame.startswith("call (") and beneath.startswith("model"):
                values[beneath] = values.get(beneath, 0) + value
    return values


def in_model(line, fused=False):
    return f"model{' [fused]' * fused} ({WORKLOADS / RECORDS}:{line})"


def test_the_records_are_read_on_each_python(processes, python):
    file = capture(asleep_in_kernel(processes, python=python).pid, seconds=0.1)
    (compiled,) = report(file)["compiled"]
    (function,), (graph_break,), (kernel,) = (compiled[key] for key in ("functions", "graph_breaks", "fused_kernels"))
    assert (function["name"], function["compiles"], function["hit_limit"]) == ("model", 2, True)
    assert [function["guard"][key] for key in ("kind", "text", "line")] == ["value", "self.head.tag", FIRST]
    assert (graph_break["line"], graph_break["reason"]) == (LAST, "Why") and graph_break["source"].endswith("# LAST")
    assert places([kernel, *kernel["fused_with"]]) == [(RECORDS, COSTLY), (RECORDS, LAST)]
    assert compiled["with_line_us"] == compiled["generated_us"] == kernel["time_us"] > 0
    assert list(compiled_lines(file)) == [in_model(COSTLY, fused=True)]


def test_lines_last_beyond_a_reset_of_the_tables_and_need_no_source(processes):
    profiler = processes.profiler(asleep_in_kernel(processes).pid, "--no-source")
    wait_until(lambda: report("capture.gpuprof")["duration_us"] > 5e6, pause=0.5)
    interrupt(profiler)
    (compiled,) = report("capture.gpuprof")["compiled"]
    assert compiled["with_line_us"] == compiled["generated_us"] > 4e6
    assert compiled["graph_breaks"][0]["source"] == ""


@pytest.mark.parametrize(
    "setup, is_known",
    [
        ("graph, run = add_graph(id, nap, shift=1)", True),
        ("graph, run = add_graph(id, nap, file='/old/dynamo_records.py', shift=-9)", True),
        ("graph, run = add_graph(id, nap); linecache.cache[model.__code__.co_filename][2][COSTLY - 1] = 'new'", False),
        ("graph, run = add_graph(id, nap); linecache.clearcache()", False),
        ("add_graph(id, nap, nap); graph, run = add_graph(id, nap)", False),
        ("graph, run = add_graph(id, nap, text)", False),
        ("graph, run = add_graph(id, nap); graph.cache_linemap = {2: 3}", False),
        ("graph, run = add_graph(id, nap); del graph.source_code", False),
    ],
    ids=["moved", "copied", "edited", "unchecked", "shared", "another's", "unknown map", "old"],
)
def test_a_cached_graph_has_its_current_line_or_none(processes, setup, is_known):
    file = capture(asleep_in_kernel(processes, setup).pid, seconds=0.1)
    assert list(compiled_lines(file)) == [in_model(COSTLY, fused=True)] * is_known
    assert ("whose origin is unknown" in gpuprof("report", file).stdout) != is_known
    assert not any("/any/cache" in line for line in gpuprof("report", file).stdout.splitlines() if "lines" in line)


@pytest.mark.parametrize(
    "change",
    [
        "utils.guard_failures = [1]; utils.graph_break_reasons = {1: 2}; utils._compilation_metrics = 'x'",
        "utils.guard_failures = {model.__code__: [(1, 2), b'0/1: x', 'x'], 3: None}; utils.graph_break_reasons = [1]",
        "utils.guard_failures = dict.fromkeys(range(10**6)); utils.graph_break_reasons = [utils] * 10**6",
        "del sys.modules['torch._dynamo.utils']",
    ],
    ids=["types", "entries", "sizes", "absent"],
)
def test_records_of_another_form_give_nothing(processes, change):
    file = capture(asleep_in_kernel(processes, f"graph, run = add_graph(id, nap); {change}").pid, seconds=0.1)
    (compiled,) = report(file)["compiled"]
    assert compiled["functions"] == compiled["graph_breaks"] == []


def test_a_break_inside_pytorch_is_only_in_json(processes):
    change = "utils.graph_break_reasons[0].user_stack[0].filename = '/env/site-packages/torch/nn/parallel/ddp.py'"
    file = capture(asleep_in_kernel(processes, f"graph, run = add_graph(id, nap); {change}").pid, seconds=0.1)
    assert places(report(file)["compiled"][0]["graph_breaks"]) == [("ddp.py", LAST)]
    assert "ddp.py" not in gpuprof("report", file).stdout


def test_a_job_that_runs_nothing_compiled_is_not_read(processes):
    file = capture(asleep_in_kernel(processes, "run = lambda: nap(0)").pid, seconds=0.1)
    assert report(file)["compiled"] == []


def test_a_kernel_on_the_gpu_has_its_line(processes):
    job = Job(processes)
    job.run(f"{LOAD}\ngraph, run = add_graph(lambda _: launch('gemm'), lambda _: launch('fused'))")
    job.captured("for _ in range(20): run()")
    lines = compiled_lines("capture.gpuprof", "--metric", "gpu")
    assert set(lines) == {in_model(FIRST), in_model(COSTLY, fused=True)}
    (compiled,) = report("capture.gpuprof")["compiled"]
    assert compiled["with_line_gpu_us"] == compiled["generated_gpu_us"] == pytest.approx(sum(lines.values()), abs=2)


DYNAMO = """
    import time, torch
    def compiled(function, **options): return torch.compile(function, backend="eager", **options)
    class Tagged(torch.nn.Module):
        def forward(self, x):
            return x + (self.tag == "never")  # GUARD
    def resized(x): return x.sin()
    def just_within(x, n): return x + n
    def branches(x):
        if x.sum() > 0: x = x + 1  # BRANCH
        return x
    def loops(x):
        for _ in range(2):
            if x.sum() > 0: x = x + 1  # LOOP
        return x
    def many(x, n): return x * n
    x, module = torch.ones(4), Tagged()
    torch._dynamo.config.cache_size_limit = 3
    tagged = compiled(module)
    for n in range(5): module.tag = f"secret{n}"; tagged(x)
    for n in range(3): compiled(just_within, dynamic=False)(x, n)
    for n in (2, 3): compiled(resized, dynamic=False)(torch.ones(n))
    compiled(branches)(x), compiled(loops)(x)
    @torch._dynamo.disable
    def wait():
        while True: print("ready", flush=True); exec(input())
    wait()
"""


def line_of(source, mark):
    return next(number for number, line in enumerate(source.splitlines(), 1) if line.endswith(f"# {mark}"))


@pytest.mark.parametrize("version", VERSIONS)
def test_what_dynamo_has_noted(processes, torch_python, version):
    target = processes.python(interpreters.find(version), DYNAMO)

    def read():
        result = report(capture(target.pid, seconds=0.1))
        assert not result["findings"] and "secret" not in str(result["compiled"])
        (compiled,) = result["compiled"]
        return {function["name"]: function for function in compiled["functions"]}, compiled["graph_breaks"]

    functions, breaks = read()
    expected = {
        "forward": (3, True, "value", "self.tag"),
        "just_within": (3, False, "value", "n"),
        "resized": (2, False, "shape", "x"),
    }
    assert {
        name: (found["compiles"], found["hit_limit"], found["guard"]["kind"], found["guard"]["text"])
        for name, found in functions.items()
    } == expected
    assert functions["forward"]["guard"]["line"] == line_of(DYNAMO, "GUARD")
    assert {(one["line"], one["reason"], one["skips_function"]) for one in breaks} == {
        (line_of(DYNAMO, "BRANCH"), "Data-dependent branching", False),
        (line_of(DYNAMO, "LOOP"), "Data-dependent branching", True),
    }

    # As 64 later compiles would.
    print("torch._dynamo.utils.clear_compilation_metrics()", file=target.stdin, flush=True)
    assert target.stdout.readline() == "ready\n"
    assert [name for name, found in read()[0].items() if found["hit_limit"]] == ["forward"]


@pytest.mark.long
def test_on_pytorch_2_1_only_breaks_are_known(processes):
    target = processes.python(interpreters.find("torch-2.1"), DYNAMO)
    (compiled,) = report(capture(target.pid, seconds=0.1))["compiled"]
    assert compiled["functions"] == []
    assert line_of(DYNAMO, "BRANCH") in [one["line"] for one in compiled["graph_breaks"]]


def check_the_classifier(file, script):
    source = script.read_text()
    result = report(file, "--by", "line", "--thread", "main")
    (compiled,) = result["compiled"]
    assert line_of(source, "BREAK") in [one["line"] for one in compiled["graph_breaks"]]
    assert compiled["with_line_us"] > 0.9 * compiled["generated_us"]
    assert places(result["rows"][:1]) == [(script.name, line_of(source, "COSTLY"))]
    summary = gpuprof("report", file).stdout
    assert "# BREAK" in summary and "# COSTLY" in summary


def test_the_lines_of_a_recorded_job():
    check_the_classifier(ROOT / "tests/fixtures/cases/compile-healthy-graph-break.gpuprof", CASES)


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.parametrize("version", VERSIONS)
def test_inductors_lines_before_and_after_a_cache_hit(processes, folder, version):
    env = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(folder / "elsewhere")}
    first, moved = Path(shutil.copy(CASES, folder)), folder / "moved" / CASES.name
    moved.parent.mkdir()
    moved.write_text("\n" + CASES.read_text())
    cached = []
    for script in first, moved:
        target = processes.start(interpreters.find(version), script, "graph_break", "before", env=env)
        assert "ready\n" in iter(target.stdout.readline, "")
        check_the_classifier(capture(target.pid, seconds=3), script)
        target.kill()
        cached.append(sorted(folder.glob("elsewhere/fxgraph/*/*/*")))
    assert cached[0] and cached[0] == cached[1]
