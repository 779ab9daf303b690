"""Reading PyTorch's own traces."""

import gzip
import json
import re
import subprocess
import zlib
from pathlib import Path

import pytest
from gpu_support import Job, events_by_name, warnings_of
from support import (
    FORMAT_1_CAPTURE,
    ROOT,
    folded,
    function_names,
    gpuprof,
    gpuprof_command,
    is_subsequence,
    report,
    run,
    trace,
)

GPU_KEYS = ["rank", "events", "span_us", "idle_us", "compute_us", "non_compute_us", "overlap_percent"]
BREAKDOWNS = {
    "nccl_rank0": [0, 1204, 1222847, 675191, 210320, 337336, 14.95],
    "nccl_rank1": [1, 1154, 1231186, 651136, 271973, 308077, 19.93],
    "cuda_graphs": [0, 7747, 1231461, 793037, 210998, 227426, 1.36],
    "alexnet": [0, 98, 12920244, 12854103, 10630, 55511, None],
    "triton": [None, 1, 1.76, 0, 1.76, 0, None],
}


def breakdowns(result):
    return [[gpu[key] and round(gpu[key], 2) for key in GPU_KEYS] for gpu in result["gpus"]]


def host(category, name, start, duration, tid=5, **args):
    return {"ph": "X", "cat": category, "name": name, "pid": 5, "tid": tid, "ts": start, "dur": duration, "args": args}


def work(name, start, duration, correlation, category="kernel", stream=7):
    args = {"device": 0, "stream": stream, "correlation": correlation}
    return {**host(category, name, start, duration, tid=stream, **args), "pid": 0}


def write(contents, name="trace.json"):
    if isinstance(contents, list):
        contents = {"traceEvents": contents}
    Path(name).write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents, indent=1).encode())
    return Path(name)


def refusal(file):
    return gpuprof("report", file, status=1).stderr


STEP = [
    host("python_function", "train.py(3): step", 100, 100),
    host("cpu_op", "aten::mm", 110, 30),
    host("cuda_runtime", "cudaLaunchKernel", 120, 10, correlation=1),
    host("cuda_runtime", "cudaDeviceSynchronize", 150, 40, correlation=2),
    work("gemm", 135, 50, 1),
    work("earlier", 105, 5, 99),
]
STEP_ON_GPU = {("step (train.py:3)", "aten::mm", "gemm"): 50, ("[launch not seen]", "earlier"): 5}


@pytest.mark.parametrize("name", BREAKDOWNS)
def test_breakdown_is_that_of_hta(name):
    result = report(trace(f"{name}.json.gz"))
    assert breakdowns(result) == [BREAKDOWNS[name]]
    assert result["warnings"] == []


def test_trace_without_a_gpu():
    result = report(trace("cpu_only.json.gz"))
    assert result["gpus"] == [] and [process["rank"] for process in result["processes"]] == [34]
    assert "gloo:all_reduce" in [row["name"] for row in result["rows"]]


def test_ranks_and_captures_open_together():
    capture = FORMAT_1_CAPTURE
    files = [trace("nccl_rank0.json.gz"), capture, trace("nccl_rank1.json.gz")]
    together = report(files)
    assert breakdowns(together) == [BREAKDOWNS["nccl_rank0"], BREAKDOWNS["nccl_rank1"]]
    assert together["total"] == pytest.approx(sum(report(file)["total"] for file in files), abs=2)
    assert together["quality"]["samples"] == report(capture)["quality"]["samples"]
    assert breakdowns(report(files, "--rank", 1)) == [BREAKDOWNS["nccl_rank1"]]


def test_work_goes_to_its_launch_and_time_to_the_innermost_event():
    file = write({"traceEvents": STEP, "deviceProperties": [{"id": 0, "name": "Big GPU"}]})
    step = "step (train.py:3)"
    assert folded(file) == {
        (step,): 30,
        (step, "aten::mm"): 20,
        (step, "aten::mm", "cudaLaunchKernel"): 10,
        (step, "cudaDeviceSynchronize"): 40,
    }
    assert folded(file, "--metric", "gpu") == STEP_ON_GPU
    assert report(file)["gpus"][0]["name"] == "Big GPU"


def test_range_cuts_stacks_and_selects_events_by_their_start():
    flags = ["--from", "0.025ms", "--to", "0.06ms"]
    assert report(write(STEP), *flags)["total"] == 35
    assert events_by_name(report("trace.json", "--by", "kernel", *flags)) == {"gemm": 1}


def test_drivers_call_within_the_runtimes_counts_once():
    file = write([*STEP, host("cuda_driver", "cuLaunchKernel", 122, 5, correlation=99)])
    assert report(file, "--metric", "api")["total"] == 50
    assert ("step (train.py:3)", "aten::mm", "earlier") in folded(file, "--metric", "gpu")


def test_annotation_may_end_deep_in_a_later_call():
    frames = [host("python_function", f"a.py(1): f{depth}", 10 + depth, 1000 - 2 * depth) for depth in range(100)]
    stacks = folded(write([host("user_annotation", "ProfilerStep#1", 0, 500), *frames]))
    innermost = {stack[0]: time for stack, time in stacks.items() if stack[-1] == "f99 (a.py:1)"}
    assert innermost == {"ProfilerStep#1": 391, "f0 (a.py:1)": 411}


def test_backward_kernels_get_the_stack_that_waits_for_them():
    node = "autograd::engine::evaluate_function: MmBackward0"
    engine = "<built-in method run_backward of torch._C._EngineBase object at 0x7f00>"
    events = [
        host("cpu_op", node, 20, 30, tid=6),
        host("cuda_runtime", "cudaLaunchKernel", 25, 5, tid=6, correlation=1),
        host("python_function", "train.py(3): step", 0, 100),
        host("python_function", engine, 10, 80, CallFrom="train.py:7"),
        work("gemm", 40, 9, 1),
    ]
    assert folded(write(events), "--metric", "gpu") == {("step (train.py:7)", "[inferred]", node, "gemm"): 9}


def test_old_kineto():
    def old(category, name, start, duration, **args):
        place = {"pid": 0, "tid": "stream 20"} if category in ("Kernel", "Memcpy") else {"pid": 5, "tid": "5"}
        return {**host(category, name, 1623142623636318 + start, duration, **args, **{"external id": 4}), **place}

    events = [
        old("Operator", "ProfilerStep#1", 0, 100),
        old("Operator", "aten::mm", 10, 50),
        old("Runtime", "cudaLaunchKernel", 20, 5, correlation=7),
        old("Kernel", "gemm", 30, 40, correlation=7),
        old("Memcpy", "Memcpy HtoD (Pageable -> Device)", 80, 10, correlation=8),
    ]
    file = write(events)
    assert folded(file, "--metric", "gpu")[("ProfilerStep#1", "aten::mm", "gemm")] == 40
    result = report(file, "--by", "kernel")
    assert breakdowns(result) == [[None, 2, 60, 10, 40, 10, None]]
    assert result["rows"][0]["launches"][0]["stream"] == 20
    rows = report(file, "--by", "op")["rows"]
    assert [row["name"] for row in rows if not row["self"]] == ["ProfilerStep#1"]
    assert {row["name"] for row in rows if row["self"]} == {"aten::mm", "[no operator]"}


def test_amd():
    events = [
        host("cpu_op", "aten::mm", 0, 20),
        host("cuda_runtime", "hipExtModuleLaunchKernel", 5, 5, correlation=1, stream="0x0", size="2560"),
        work("hipblaslt_gemm", 10, 40, 1),
        work("void rccl_main_kernel<false>(ncclDevComm*)", 40, 20, 2, stream=1),
        work("ncclDevKernel_Generic(ncclDevComm*)", 60, 20, 3, stream=1),
        work("CopyHostToDevice", 90, 10, 4),
        work("FillBuffer", 100, 10, 5, category="gpu_memset"),
    ]
    assert breakdowns(report(write(events))) == [[None, 5, 100, 10, 40, 50, 25]]
    assert folded("trace.json", "--metric", "gpu")[("aten::mm", "hipblaslt_gemm")] == 40


def test_fractions_of_a_time_since_1970_are_kept():
    text = '[{"ph":"X","cat":"kernel","name":"k","ts":1700000000000000.%s,"dur":1e-3}'
    file = write((text % "001" + "," + (text % "004")[1:] + "]").encode())
    assert [report(file)["gpus"][0][key] for key in ("span_us", "idle_us")] == [0.004, 0.002]


WHOLE = json.dumps({"traceEvents": STEP}).encode()
WHOLE_FORMS = {
    "byte-order mark": b"\xef\xbb\xbf" + WHOLE,
    "bare array": json.dumps(STEP).encode(),
    "gzip": gzip.compress(b"\xef\xbb\xbf" + WHOLE),
    "gzip in pieces": gzip.compress(WHOLE[:100]) + gzip.compress(WHOLE[100:]) + bytes(512),
    "comma at the end": WHOLE[:-2] + b",]}",
    "values that are not JSON": WHOLE.replace(b'"stream"', b'"speed": inf, "size": 1%s, "stream"' % (b"0" * 30)),
    "longer than a block": WHOLE.replace(b'"args": {}', b'"args": {"note": "%s"}' % (b'\\"}' * 300_000)),
}


@pytest.mark.parametrize("form", WHOLE_FORMS)
def test_form_is_told_by_content(form):
    file = write(WHOLE_FORMS[form], "misnamed.gpuprof")
    assert folded(file, "--metric", "gpu") == STEP_ON_GPU
    assert report(file)["warnings"] == []


@pytest.mark.parametrize("file", ["nccl_rank0.json.gz", FORMAT_1_CAPTURE])
def test_pipe(file):
    file = file if isinstance(file, Path) else trace(file)
    printed = subprocess.check_output(gpuprof_command("report", "/dev/stdin", "--json"), input=file.read_bytes())
    assert json.loads(printed) == report(file)


@pytest.mark.parametrize("unpack", [bytes, gzip.decompress])
def test_cut_trace_opens_with_a_warning(unpack):
    contents = unpack(trace("nccl_rank0.json.gz").read_bytes())
    result = report(write(contents[: len(contents) * 3 // 4]))
    assert 0 < result["gpus"][0]["events"] < 1204 and result["gpus"][0]["rank"] == 0
    assert "cut short" in warnings_of(result)


@pytest.mark.parametrize(
    ("contents", "warning"),
    [
        (gzip.compress(WHOLE)[:-3], "checksum is missing"),
        (gzip.compress(WHOLE)[:-8] + bytes(8), "damaged"),
        (WHOLE + WHOLE, "the rest was left out"),
        (json.dumps([*STEP, host("mystery", "x", 0, 1)]).encode(), "'mystery'"),
        (json.dumps([*STEP, 7, work("negative", 0, -1, 1), work("far", 1e300, 1, 1)]).encode(), "3 left out"),
        (json.dumps([*STEP, work("decades later", 1e15, 1, 1)]).encode(), "1 left out"),
        (json.dumps([work("a QUOTE", 0, 1, 1), *STEP], indent=1).replace("QUOTE", '"').encode(), "1 left out"),
    ],
    ids=range(7),
)
def test_what_is_left_out_is_said(contents, warning):
    assert warning in warnings_of(report(write(contents)))
    assert folded("trace.json", "--metric", "gpu") == STEP_ON_GPU


def test_odd_names_stay_text():
    text = json.dumps([work('"\n</script>\x1b[2J \udc80 \U0001f680 RAW', 0, 5, 1)]).encode()
    file = write(text.replace(b"RAW", b"\xff\t C:\\Users"))
    assert events_by_name(report(file, "--by", "kernel")) == {
        '"\n</script>\x1b[2J \ufffd \U0001f680 \ufffd\t C:\\Users': 1
    }
    assert "\x1b" not in gpuprof("report", file).stdout


@pytest.mark.parametrize("contents", [b'{"a": 1}', b"[1, 2]", b'[{"a": 1}]', b'{"traceEvents": 3}', b"{", b"42"])
def test_other_json_is_refused(contents):
    assert "is not a gpuprof capture or a PyTorch trace" in refusal(write(contents))


def test_limits():
    assert "limit is 100 levels" in refusal(write(b"[" * 100_000))
    assert "limit is 100 levels" in refusal(write(b'{"traceEvents": [{"args": ' + b'{"a":' * 99))
    assert "one event or other value is 64" in refusal(write(b'{"traceEvents": [{"name": "' + b"x" * (65 << 20)))

    packer = zlib.compressobj(wbits=31)
    bomb = packer.compress(b'{"traceEvents": [') + packer.compress(b" " * (40 << 20)) + packer.flush()
    assert "250 times its size" in refusal(write(bomb))

    with write(WHOLE).open("ab") as sparse:
        sparse.truncate(17 << 30)
    assert "limit for a trace is 16" in refusal("trace.json")


def test_deep_and_tangled_events_are_bounded():
    deep = write([host("cpu_op", "op", start, 10_000 - 2 * start) for start in range(3000)])
    result = report(deep)
    assert result["total"] == 10_000 and "deeper than the limit" in warnings_of(result)
    tangled = write([host("cpu_op", f"op{start}", start, 1000) for start in range(3000)])
    assert "overlap without nesting" in warnings_of(report(tangled))


PROFILED = """
import json, torch
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def step(batch):
    loss = model(batch).sum()
    loss.backward()
    optimizer.step()
with torch.profiler.profile(with_stack=True) as profile:
    for batch in torch.utils.data.DataLoader(torch.randn(96, 64), batch_size=32):
        step(batch)
profile.export_chrome_trace("trace.json")
print(json.dumps({e.key: (e.self_cpu_time_total, e.count) for e in profile.key_averages()}))
"""


def test_real_trace_agrees_with_key_averages(torch_python):
    Path("job.py").write_text(PROFILED)
    theirs = json.loads(run(torch_python, "job.py").stdout)
    result = report("trace.json", "--by", "op")
    ours = {row["name"]: row["self"] for row in result["rows"]}
    operators = [name for name in theirs if name.startswith(("aten::", "autograd::"))]
    assert "aten::addmm" in operators and result["warnings"] == []
    for name in operators:
        assert ours[name] == pytest.approx(theirs[name][0], abs=1), name

    stacks = folded("trace.json")
    wanted = ["<module>", "step", "Optimizer.step#SGD.step", "sgd", "Parameter.add_", "aten::add_"]
    assert any(is_subsequence(wanted, function_names(stack)) for stack in stacks)
    forward = {stack[1] for stack in stacks if stack[-1] == "aten::addmm"}
    assert forward == {"step (job.py:6)"}
    assert any("enumerate(DataLoader)#" in frame for stack in stacks if stack[-1] == "aten::cat" for frame in stack)


def test_own_export_of_traces_reads_back():
    files = [trace("nccl_rank0.json.gz"), trace("nccl_rank1.json.gz")]
    gpuprof("export", files[0], "-f", "chrome", "-o", "again.json")
    assert breakdowns(report("again.json")) == [BREAKDOWNS["nccl_rank0"]]
    after, before = (
        {row["name"]: row["self"] for row in report(file, "--metric", "gpu", "--by", "op")["rows"]}
        for file in ("again.json", files[0])
    )
    assert after == before
    gpuprof("export", files, "-f", "chrome", "-o", "both.json")
    assert breakdowns(report("both.json")) == breakdowns(report(files))


def test_own_export_of_a_capture_reads_back(processes):
    job = Job(processes)
    before = job.captured("launch('gemm', 20, 50); copy(0, -1, 64); synchronize()")
    gpuprof("export", "capture.gpuprof", "-f", "chrome", "-o", "again.json")
    after = report("again.json", "--by", "kernel")
    assert breakdowns(after) == breakdowns(before) and events_by_name(after) == events_by_name(before)
    assert after["warnings"] == [] and after["processes"][0]["pid"] == job.pid
    lines = [report(file, "--metric", "gpu", "--by", "line")["rows"][0] for file in ("capture.gpuprof", "again.json")]
    assert lines[0] == lines[1]


def test_a_wait_for_work_that_is_not_in_the_trace_is_no_slow_line():
    result = report(trace("sglang_decode.json.gz"))
    first = result["gpus"][0]["idle"][0]
    assert first["cause"] == "unrecorded_work" and first["time_us"] == pytest.approx(463_000, abs=1500)
    assert result["findings"] == [] and "waited 463 ms" in warnings_of(result)


def test_decimal_commas():
    result = report(trace("comma_decimals.json"))
    (gpu,) = result["gpus"]
    assert (gpu["events"], gpu["compute_us"], gpu["idle_us"], gpu["whole"]) == (3, 3000, 0, True)
    assert result["warnings"] == []


def test_a_trace_that_lacks_events_has_no_idle_time_and_no_findings():
    text = gzip.decompress((ROOT / "tests/cases/traces/wait_in_copy.json.gz").read_bytes())
    Path("whole.json").write_bytes(text)
    Path("cut.json").write_bytes(text[: len(text) * 9 // 10])
    assert report("whole.json")["findings"]
    result = report("cut.json")
    (gpu,) = result["gpus"]
    assert (gpu["whole"], gpu["idle_us"], gpu["idle"], result["findings"]) == (False, None, [], [])
    summary = gpuprof("report", "cut.json").stdout
    assert "INCOMPLETE" in summary and not re.search(r"idle +\d", summary)
