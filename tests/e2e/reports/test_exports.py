"""Each export, in the hands of the program that it is for."""

import collections
import contextlib
import gzip
import json
import os
import pty
import re
import subprocess
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import browser
import pytest
from gpu_support import Job
from readers import (
    GPU_CATEGORIES,
    hta_breakdown,
    load_chrome,
    load_speedscope,
    nvtx_library,
    opened_in_speedscope,
    otlp_samples,
    pprof,
    slices,
)
from selenium.webdriver import ActionChains, Keys
from support import (
    DEBIAN,
    TIMEOUT,
    Processes,
    folded,
    function_names,
    gpuprof,
    gpuprof_command,
    interrupt,
    report,
    run,
    trace,
    wait_until,
)

TIMES = ["span_us", "idle_us", "compute_us", "non_compute_us"]
STEPS = 5

RANK = """
    import threading
    nvtx = ctypes.CDLL({nvtx!r})
    def step():
        nvtx.nvtxRangePushA(b"step")
        launch("gemm", 3, 400 * (1 + {rank}))
        launch("ncclDevKernel_AllReduce", 1, 3000, stream=1)
        launch_graph("replayed", 2)
        copy(-1, 0, 4096)
        memset(512)
        synchronize()
        nvtx.nvtxRangePop()
    def rest(): threading.Event().wait()
    def park(): sys.stdin.readline()
    threading.Thread(target=rest, name="helper", daemon=True).start()
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """A capture of ranks 0 and 3, which both use device 0."""
    folder = tmp_path_factory.mktemp("ranks")
    processes = Processes()
    with contextlib.chdir(folder), contextlib.ExitStack() as cleanup:
        cleanup.callback(processes.end_all)
        jobs = {rank: Job(processes, prefix=["env", f"RANK={rank}"]) for rank in (0, 3)}
        for rank, job in jobs.items():
            job.run(RANK.format(nvtx=str(nvtx_library()), rank=rank))
        profiler = processes.profiler(",".join(str(job.pid) for job in jobs.values()))
        for job in jobs.values():
            job.run(f"for _ in range({STEPS}): step()")
            job.begin("park()")

        def parked():
            stacks = [function_names(stack) for stack in folded("capture.gpuprof", "--threads")]
            return all(len({stack[0] for stack in stacks if name in stack}) == 2 for name in ("park", "rest"))

        wait_until(parked)
        interrupt(profiler)
    return folder / "capture.gpuprof"


@pytest.fixture(scope="module")
def driver():
    with browser.chromium() as started:
        yield started


def test_hta_finds_our_ranks_and_our_breakdown(ranks):
    gpuprof("export", ranks, "-o", "traces/")
    assert sorted(os.listdir("traces")) == ["rank0.json", "rank3.json"]
    ours = {gpu["rank"]: gpu for gpu in report(ranks)["gpus"]}
    theirs = hta_breakdown("traces")
    assert set(theirs) == set(ours) == {0, 3}
    for rank, gpu in ours.items():
        assert theirs[rank]["events"] == theirs[rank]["launched"] == gpu["events"] == 8 * STEPS
        # HTA's rounding takes up to a microsecond from each end of an event.
        for key in TIMES:
            assert theirs[rank][key] == pytest.approx(gpu[key], abs=2 * gpu["events"])
        assert theirs[rank]["overlap_percent"] == pytest.approx(gpu["overlap_percent"], abs=1)
        load_chrome(f"traces/rank{rank}.json")


def test_hta_reads_exported_pytorch_traces_as_we_read_the_originals():
    originals = [trace("nccl_rank0.json.gz"), trace("nccl_rank1.json.gz")]
    gpuprof("export", originals, "-o", "traces/again-{rank}.json.gz")
    theirs = hta_breakdown("traces")
    assert set(theirs) == {0, 1}
    gpus = report(originals)["gpus"]
    assert [gpu["rank"] for gpu in gpus] == [0, 1]
    for gpu in gpus:
        for key in ["events", *TIMES, "overlap_percent"]:
            assert theirs[gpu["rank"]][key] == pytest.approx(gpu[key], abs=0.01)


@pytest.mark.parametrize("name", ["nccl_rank1", "cuda_graphs", "alexnet", "triton", "cpu_only"])
def test_a_pytorch_trace_keeps_its_work_and_its_times(name):
    def work(document):
        base = Decimal(document.get("baseTimeNanoseconds", 0)) / 1000
        found = slices(document, *GPU_CATEGORIES)
        return sorted((base + e["ts"], e["dur"], e["name"], e["args"]["device"], e["args"]["stream"]) for e in found)

    def steps(document):
        found = slices(document, "user_annotation", "cpu_op")
        return sorted((e["name"], e["dur"]) for e in found if e["name"].startswith("ProfilerStep#"))

    original = json.loads(gzip.decompress(trace(f"{name}.json.gz").read_bytes()), parse_float=Decimal)
    gpuprof("export", trace(f"{name}.json.gz"), "-o", "again.json")
    again = load_chrome("again.json")
    assert work(again) == work(original) and steps(again) == steps(original)
    assert again.get("distributedInfo", {}).get("rank") == original.get("distributedInfo", {}).get("rank")
    assert slices(again) and not any("sampled" in event["args"] for event in slices(again))


def test_one_chrome_trace_holds_every_rank(ranks):
    assert "-o DIRECTORY/" in gpuprof("export", ranks, "-o", "all.json.gz").stderr
    document = load_chrome("all.json.gz")
    assert "distributedInfo" not in document
    kernels = slices(document, "kernel")
    assert collections.Counter(event["name"] for event in kernels) == {
        "gemm": 6 * STEPS,
        "ncclDevKernel_AllReduce": 2 * STEPS,
        "replayed": 4 * STEPS,
    }
    assert len({event["pid"] for event in kernels}) == 2 and min(event["pid"] for event in kernels) == 0
    gemm = next(event for event in kernels if event["name"] == "gemm")
    assert (gemm["tid"], gemm["args"]["grid"], gemm["args"]["block"]) == (7, [2, 3, 4], [32, 2, 1])
    assert len(slices(document, "gpu_memcpy")) == len(slices(document, "gpu_memset")) == 2 * STEPS
    assert sum(event["ph"] == "f" for event in document["traceEvents"]) == len(slices(document, *GPU_CATEGORIES))

    pids = {process["pid"] for process in report(ranks)["processes"]}
    calls, ranges = slices(document, "cuda_driver"), slices(document, "user_annotation")
    assert {(event["pid"], event["tid"]) for event in calls + ranges} == {(pid, pid) for pid in pids}
    assert [event["name"] for event in ranges] == ["step"] * 2 * STEPS
    assert any(event["args"]["called from"].startswith("launch_graph (") for event in calls)

    sampled = slices(document, "python_function", "native_function", "thread_state")
    assert all(event["args"] == {"sampled": True} for event in sampled)
    parked = [event for event in sampled if re.fullmatch(r"commands\(\d+\): park", event["name"])]
    (row,) = [row for row in report(ranks, "--by", "function")["rows"] if row["name"] == "park"]
    assert {event["pid"] for event in parked} == pids
    assert sum(event["dur"] for event in parked) == pytest.approx(row["total"], abs=1 + len(parked))


def test_filters_apply_to_a_chrome_trace(ranks):
    def exported(*flags):
        gpuprof("export", ranks, "-o", "part.json", *flags)
        return load_chrome("part.json")

    one = exported("--rank", 3, "--no-native")
    assert one["distributedInfo"] == {"rank": 3} and not slices(one, "native_function")
    assert {(event["pid"], event["args"]["device"]) for event in slices(one, "kernel")} == {(0, 0)}
    helpers = exported("--thread", "helper")
    assert len({event["tid"] for event in slices(helpers)}) == 2 and not slices(helpers, "kernel", "cuda_driver")
    assert slices(helpers, "thread_state") and not slices(exported("--metric", "cpu"), "thread_state")


def test_numbers_that_collide_and_kernels_that_cross_get_tracks_of_their_own():
    def event(category, pid, tid, start, duration, **arguments):
        return {"ph": "X", "cat": category, "name": category, "pid": pid, "tid": tid, "ts": start, "dur": duration, "args": arguments}  # fmt: skip

    events = [event("cpu_op", 1, 1, 100, 50), event("cpu_op", 1, 7, 100, 50)]
    # An annotation that outlives the operator in which it began.
    events += [event("user_annotation", 1, 1, 140, 30)]
    for i in range(4):
        events.append(event("cuda_runtime", 1, 7, 101 + 2 * i, 1, correlation=i + 1))
        events.append(event("kernel", 1, 7, 110 + 10 * i, 25, device=1, stream=7, correlation=i + 1))
    for rank in 0, 1:
        Path(f"{rank}.json").write_text(json.dumps({"distributedInfo": {"rank": rank}, "traceEvents": events}))
    gpuprof("export", "0.json", "1.json", "-o", "both.json")
    document = load_chrome("both.json")
    assert sorted((e["cat"], e["ts"], e["dur"]) for e in slices(document)) == sorted(
        (e["cat"], e["ts"], e["dur"]) for e in events * 2
    )
    assert len({(e["pid"], e["tid"]) for e in slices(document, "kernel")}) == 6


def test_memory_is_a_counter_in_chrome_and_bytes_in_pprof(processes):
    job = Job(processes)
    job.captured(
        "def hoard(): driver.cuMemAlloc_v2(ctypes.byref(u64()), u64(1 << 20))\nfor _ in range(3): hoard()", "--memory"
    )
    for name in "memory.json", "memory.pprof":
        gpuprof("export", "capture.gpuprof", "-o", name)
    counters = [event for event in load_chrome("memory.json")["traceEvents"] if event["ph"] == "C"]
    assert max(event["args"]["allocated"] for event in counters) == 3 << 20
    assert pprof_top("memory.pprof", "-sample_index=live", unit="B")["hoard"] == 3 << 20


def test_otlp_has_our_totals_and_no_command_line(ranks):
    gpuprof("export", ranks, "-o", "out.otlp")
    samples = list(otlp_samples(Path("out.otlp").read_bytes()))
    for metric, unit in ("samples", 1), ("wall", 1000), ("cpu", 1000), ("gpu", 1000):
        for rank in 0, 3:
            total = sum(value for name, labels, _, value in samples if (name, labels["gpuprof.rank"]) == (metric, rank))
            assert total / unit == pytest.approx(report(ranks, "--metric", metric, "--rank", rank)["total"], abs=1)
    assert any(name == "gpu" and functions[0] == "gemm" and "step" in functions for name, _, functions, _ in samples)
    assert all("rest" in functions for _, labels, functions, _ in samples if labels["thread.name"] == "helper")
    command = report(ranks)["processes"][0]["command"]
    assert not any(value in command for _, labels, _, _ in samples for value in labels.values())


def pprof_top(file, *flags, unit="us"):
    """Each name's cumulative value."""
    table = pprof(file, "-top", "-nodefraction=0", f"-unit={unit}", *flags).partition("cum%\n")[2]
    rows = [line.split(maxsplit=5) for line in table.splitlines()]
    return {row[5]: float(row[3].removesuffix(unit)) for row in rows}


def test_pprof_shows_our_totals_lines_and_labels(ranks):
    gpuprof("export", ranks, "-o", "out.pb.gz", "--metric", "gpu")

    def ours(name, *flags):
        (row,) = [row for row in report(ranks, "--by", "function", *flags)["rows"] if row["name"] == name]
        return pytest.approx(row["total"], abs=1)

    assert pprof_top("out.pb.gz")["gemm"] == ours("gemm", "--metric", "gpu")
    for rank in 0, 3:
        assert pprof_top("out.pb.gz", f"-tagfocus=rank={rank}")["step"] == ours(
            "step", "--metric", "gpu", "--rank", rank
        )
    wall = pprof_top("out.pb.gz", "-sample_index=wall")
    assert wall["park"] == ours("park") and "<module>" in wall
    helper = pprof_top("out.pb.gz", "-sample_index=wall", "-tagfocus=thread=helper")
    assert helper["rest"] == ours("rest") and "park" not in helper
    assert pprof_top("out.pb.gz", "-sample_index=nvtx")["step"] == ours("step", "--metric", "nvtx")
    line = RANK.splitlines().index('        launch_graph("replayed", 2)') + 1
    assert f"step commands:{line}" in pprof_top("out.pb.gz", "-lines")
    assert re.search(r"Mappings\n1: \S+ /usr/bin/python3 .*libc\.so", pprof("out.pb.gz", "-raw"), re.DOTALL)


@pytest.mark.parametrize("metric", ["wall", "samples", "gpu"])
def test_speedscope_files_follow_the_schema_and_hold_our_stacks(ranks, metric):
    flags = ["--metric", metric, "--no-native"]
    gpuprof("export", ranks, "-o", "out.speedscope.json", *flags)
    document = load_speedscope("out.speedscope.json")
    frames = [
        f"{f['name']} ({f['file']}:{f.get('line', 0)})" if "file" in f else f["name"]
        for f in document["shared"]["frames"]
    ]
    found = collections.Counter()
    for profile in document["profiles"]:
        assert profile["unit"] == ("none" if metric == "samples" else "microseconds")
        assert sum(profile["weights"]) == pytest.approx(profile["endValue"])
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            found[tuple(frames[index] for index in stack)] += weight
    expected = folded(ranks, *flags)
    assert expected
    for stack in {*found, *expected}:
        assert found[stack] == pytest.approx(expected.get(stack, 0), abs=1)


def test_speedscope_itself_opens_the_file(ranks, driver):
    gpuprof("export", ranks, "-o", "out.speedscope.json", "--rank", 3, "--thread", "helper")
    with opened_in_speedscope("out.speedscope.json", driver) as page:
        assert page.title == "gpuprof: wall - speedscope"
        browser.wait_for(page, lambda: re.search(r"helper \(\d+\), rank 3", page.page_source))


def test_the_flame_graph_zooms_searches_and_resets(ranks, driver):
    gpuprof("export", ranks, "-o", "out.svg", "--metric", "gpu")
    stacks = folded(ranks, "--metric", "gpu")
    share = sum(value for stack, value in stacks.items() if stack[-1] == "gemm") / sum(stacks.values())
    with browser.opened("out.svg", driver) as page:

        def box(name):
            return page.find_element("xpath", f"//*[@data-box][starts-with(., '{name}')]")

        def width(name):
            return page.execute_script(
                "return arguments[0].querySelector('rect').getBoundingClientRect().width", box(name)
            )

        def text(name):
            return page.find_element("css selector", f"#{name}").get_property("textContent")

        whole = width("all")
        assert width("gemm") / whole == pytest.approx(share, abs=0.01)
        box("gemm").click()
        assert width("gemm") == pytest.approx(whole, abs=1) and width("nccl") == 0
        assert float(re.fullmatch(r"gemm: [\d,]+ µs, (.*)%", text("details"))[1]) == pytest.approx(100 * share, abs=0.1)
        page.find_element("css selector", "#reset").click()
        assert width("gemm") / whole == pytest.approx(share, abs=0.01) and width("nccl") > 0

        ActionChains(page).send_keys("/GEM").perform()
        assert page.find_elements("css selector", ".match") == [box("gemm")]
        assert float(text("matched").partition("%")[0]) == pytest.approx(100 * share, abs=0.1)
        ActionChains(page).send_keys(Keys.ESCAPE).perform()
        assert page.find_elements("css selector", ".match") == [] and text("matched") == ""

    # What a viewer without scripts has.
    still = {element.findtext("{*}text"): element for element in ElementTree.parse("out.svg").iterfind(".//{*}svg")}
    assert float(still["gemm"].get("width").rstrip("%")) == pytest.approx(100 * share, abs=0.1)


def test_an_empty_view_is_still_a_sound_file(ranks, driver):
    for name in "out.svg", "out.json", "out.speedscope.json", "out.pprof", "out.otlp":
        gpuprof("export", ranks, "-o", name, "--metric", "gpu", "--thread", "helper")
    with browser.opened("out.svg", driver) as page:
        assert "nothing to draw" in page.page_source
    assert not slices(load_chrome("out.json"), "kernel")
    assert load_speedscope("out.speedscope.json")["profiles"] == []
    assert pprof_top("out.pprof") == {}
    assert "gpu" not in {metric for metric, *_ in otlp_samples(Path("out.otlp").read_bytes())}


def test_the_format_follows_from_the_name(ranks):
    for name, format in [
        ("a.json", "chrometrace"),
        ("a.json.gz", "chrome"),
        ("a.speedscope.json", "speedscope"),
        ("a.svg", "flamegraph"),
        ("a.folded.gz", "raw"),
        ("a.html", "html"),
    ]:
        gpuprof("export", ranks, "-o", name)
        written = Path(name).read_bytes()
        plain = gzip.decompress(written) if name.endswith(".gz") else written
        assert plain.decode() == gpuprof("export", ranks, "-f", format).stdout, name
    gpuprof("export", ranks, "-o", "a.pprof")
    gpuprof("export", ranks, "-f", "pprof", "-o", "b.json")
    assert gzip.decompress(Path("a.pprof").read_bytes()) == gzip.decompress(Path("b.json").read_bytes())


def test_capture_and_run_export_too(processes):
    job = Job(processes, prefix=["env", "RANK=5"])
    gpuprof("capture", "-p", job.pid, "-d", 0.2, "-o", "rank{rank}.json.gz")
    assert load_chrome("rank5.json.gz")["distributedInfo"] == {"rank": 5}
    assert not Path("rank{rank}.json.gz").exists()

    command = gpuprof_command("run", "-o", "out.pprof", "--", DEBIAN, "-c", "input()")
    profiler = processes.start(command, stderr=subprocess.PIPE)
    wait_until(lambda: "<module>" in gpuprof("export", "out.pprof.gpuprof", "-f", "folded", status=None).stdout)
    profiler.communicate("\n", timeout=TIMEOUT)
    assert profiler.returncode == 0 and "<module>" in pprof_top("out.pprof")
    assert "no process has a rank" in gpuprof("export", "out.pprof.gpuprof", "-o", "traces/", status=1).stderr


def test_binary_output_is_refused_on_a_terminal(ranks):
    ours, terminal = pty.openpty()
    with open(ours), open(terminal, "w") as stdout:
        command = gpuprof_command("export", ranks, "-f", "pprof")
        refused = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=TIMEOUT)
    assert refused.returncode == 2 and "-o FILE" in refused.stderr
    assert gzip.decompress(subprocess.run(command, capture_output=True, timeout=TIMEOUT).stdout)


def test_only_a_whole_export_replaces_the_old_file(ranks):
    Path("old.json").write_text("old")
    Path("old.json").chmod(0o600)
    Path("link.json").symlink_to("old.json")
    for name in "link.json", "new.json":
        small = ["bash", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "-"]
        assert "File too large" in run(small, gpuprof_command("export", ranks, "-o", name), status=1).stderr
    assert sorted(os.listdir()) == ["link.json", "old.json"] and Path("old.json").read_text() == "old"

    gpuprof("export", ranks, "-o", "link.json")
    assert sorted(os.listdir()) == ["link.json", "old.json"] and Path("link.json").is_symlink()
    assert slices(load_chrome("old.json")) and Path("old.json").stat().st_mode & 0o777 == 0o600
    assert gpuprof("export", ranks, "-f", "chrome", "-o", "/dev/stdout").stdout == Path("old.json").read_text()
