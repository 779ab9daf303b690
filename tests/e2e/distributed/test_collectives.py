"""Collectives as events, from real Gloo ranks, from the stand-in for NCCL, and from PyTorch's traces."""

import collections
import gzip
import json
import math
from pathlib import Path

import browser
import fakecuda
import pytest
from ranks_support import LEGACY_NCCL, case, start_ranks
from selenium.webdriver import Keys
from support import capture, gpuprof, interrupt, marked_line, report, trace, wait_until

FILE = "capture.gpuprof"
EVERY = "distributed/every_collective.py"
PARALLEL = "distributed/parallel_job.py"

pytestmark = pytest.mark.usefixtures("torch_python")


def rows_of(*arguments):
    return report(*arguments, "--by", "collective")["rows"]


def totals(rows):
    sums = collections.defaultdict(lambda: [0, 0])
    for row in rows:
        sums[row["name"]] = [sums[row["name"]][0] + row["events"], sums[row["name"]][1] + row["bytes"]]
    return dict(sums)


def own_tally(rank):
    file = Path(f"tally-{rank}.json")
    return json.loads(wait_until(lambda: file.exists() and file.read_text()))


def go(word):
    Path("go.new").write_text(word)
    Path("go.new").rename("go")


@pytest.mark.parametrize(
    "backend, torch, variables",
    [
        case("gloo", "torch", {}, quick=True),
        case("nccl", "torch", {}, quick=True),
        case("nccl", "torch", LEGACY_NCCL),
        case("gloo", "torch-2.11", {}),
        case("nccl", "torch-2.11", {}),
        case("gloo", "torch-2.1", {}),
    ],
)
def test_counts_and_bytes_equal_the_jobs_own(processes, backend, torch, variables):
    pids = start_ranks(processes, "every_collective.py", backend=backend, torch=torch, variables=variables)
    # The hooks must come and go more than once.
    capture(pids, "--inject", seconds=0.1)
    profiler = processes.profiler(pids)
    go("")
    tallies = [own_tally(rank) for rank in range(2)]
    interrupt(profiler)
    for rank, tally in enumerate(tallies):
        assert totals(rows_of(FILE, "--rank", rank)) == tally

    rows = rows_of(FILE)
    assert all(row["file"].endswith(EVERY) and row["total"] > 0 for row in rows)
    assert all(row["kernel"].startswith("ncclDevKernel") == (backend == "nccl") for row in rows)
    if torch == "torch-2.1":
        assert {(row["group"], row["matched"]) for row in rows} == {("", 0)}
        return
    first, second = sorted((row for row in rows if row["name"] == "all_reduce"), key=lambda row: row["group"])
    assert (first["line"], first["dtype"], second["dtype"]) == (marked_line(EVERY, "ALL REDUCE"), "float16", "int64")
    assert [(row["group"], row["group_size"], row["matched"]) for row in (first, second)] == [("0", 2, 6), ("1", 2, 6)]
    assert first["waiting_us"] + first["moving_us"] == pytest.approx(first["total"])
    assert first["bus_bytes_per_second"] == pytest.approx(1e6 * first["bytes"] / first["moving_us"], rel=1e-3)
    # These come after sends and receives, which Gloo counts in its own sequence numbers.
    assert next(row for row in rows if row["name"] == "barrier")["matched"] == 6


def test_a_preloaded_agent_sees_them_too(processes):
    agent = gpuprof("agent-path").stdout.strip()
    pids = start_ranks(processes, "every_collective.py", variables={"LD_PRELOAD": agent})
    profiler = processes.profiler(pids)
    go("")
    tally = own_tally(0)
    interrupt(profiler)
    assert totals(rows_of(FILE, "--rank", 0)) == tally


@pytest.mark.parametrize(
    "backend, torch", [case("nccl", "torch", quick=True), case("nccl", "torch-2.11"), case("gloo", "torch")]
)
def test_torch_profilers_traces_give_the_same(processes, backend, torch):
    start_ranks(processes, "every_collective.py", backend=backend, torch=torch)
    go("trace")
    tally = [own_tally(rank) for rank in range(2)][1]
    files = ["trace-0.json", "trace-1.json"]
    found = totals(rows_of(files, "--rank", 1))
    # A trace lacks the call that failed, and shows Gloo's reduce_scatter as the all_reduce that does it.
    for name in ["broadcast", "reduce", "all_to_all", *(["all_reduce"] if backend == "nccl" else ["send", "recv"])]:
        assert found[name] == tally[name], name
    if backend == "nccl":
        assert found["send"][1] in (29, 29 + 4 * 31)  # A batch may be one event, of no known size.
        assert [row["matched"] for row in rows_of(files) if row["name"] == "all_reduce"] == [2, 2]


@pytest.mark.parametrize("name", ["nccl_rank0.json.gz", "nccl_rank1.json.gz", "cuda_graphs.json.gz"])
def test_a_real_trace_equals_a_sum_over_its_annotations(name):
    sizes = {"float": 4, "long": 8, "int": 4, "unsigned char": 1, "signed char": 1, "c10::Half": 2}
    expected = collections.defaultdict(lambda: [0, 0])
    events = json.loads(gzip.decompress(trace(name).read_bytes()))["traceEvents"]
    for event in events:
        if event.get("cat") == "user_annotation" and event["name"].startswith("nccl:"):
            sums = expected[event["name"].removeprefix("nccl:").removesuffix("_base").lstrip("_")]
            inputs = zip(event["args"]["Input Dims"], event["args"]["Input type"], strict=True)
            sums[:] = sums[0] + 1, sums[1] + sum(math.prod(dims) * sizes[dtype] for dims, dtype in inputs)
    result = report(trace(name), "--by", "collective")
    assert totals(result["rows"]) == expected and len(expected) >= 3
    launches = {event["args"].get("correlation") for event in events if event.get("cat") == "cuda_runtime"}
    kernels = [event for event in events if event.get("cat") == "kernel" and "nccl" in event["name"]]
    assert result["total"] == pytest.approx(sum(k["dur"] for k in kernels if k["args"]["correlation"] in launches))
    # These traces do not tell the size of a group.
    assert {row["bus_bytes_per_second"] for row in result["rows"]} == {None}


def test_kernels_that_are_not_nccls_communicate_too():
    result = report(trace("b200.json.gz"), "--by", "collective")
    assert [(row["name"], round(row["total"], -1)) for row in result["rows"]] == [
        ("all_reduce", 2120),
        ("all_gather", 20),
    ]
    assert result["gpus"][0]["communication_us"] == pytest.approx(2140, abs=5)
    gathered = result["rows"][1]
    assert (gathered["group"], gathered["bytes"]) == ("3", 2 * 25136)
    assert gathered["bus_bytes_per_second"] == pytest.approx(7 * 2 * 25136 / 21.953e-6, rel=1e-3)

    (gpu,) = report(trace("other_collectives.json"))["gpus"]
    assert (gpu["compute_us"], gpu["communication_us"]) == (1000, 3000)


def test_a_part_of_a_job_does_not_claim_that_the_time_is_the_networks():
    (finding,) = (f for f in report(trace("nccl_rank0.json.gz"))["findings"] if f["kind"] == "communication")
    assert finding["share"] == pytest.approx(0.276, abs=0.002) and "waiting for other ranks" in finding["advice"]


def test_a_table_without_collectives_says_how_to_get_them():
    result = gpuprof("report", trace("alexnet.json.gz"), "--by", "collective")
    assert "no collectives" in result.stderr and "--inject" in result.stderr
    for flags in ["--metric", "gpu"], ["--module", "x"]:
        assert "leave out" in gpuprof("report", trace("b200.json.gz"), "--by", "collective", flags, status=2).stderr


def verdicts(result):
    return [
        (f["kind"], f["rank"], f["line"]) for f in result["findings"] if f["kind"] in ("straggler", "communication")
    ]


def eight_ranks(processes, *arguments):
    return start_ranks(processes, "parallel_job.py", *arguments, backend="nccl", kernel_ns=10_000_000)


@pytest.mark.alone
@pytest.mark.parametrize("flags", [case([], quick=True), case(["--pipeline"])])
def test_of_eight_ranks_only_the_late_one_is_blamed(processes, flags):
    pids = eight_ranks(processes, flags)
    assert verdicts(report(capture(pids, "--inject", seconds=2))) == []

    Path("fault").touch()
    result = report(capture(pids, seconds=2))
    assert verdicts(result) == [("straggler", 5, marked_line(PARALLEL, "LATE"))]
    assert "(tensor, ranks 4-5)" in result["findings"][0]["text"] and "(data, ranks " in result["findings"][0]["text"]
    # Rank 4 comes last in its own group of data, but only since it has waited for rank 5.
    last = {max(group["ranks"], key=lambda rank: rank["awaited_us"])["rank"] for group in result["groups"]}
    assert {4, 5} <= last and len(result["groups"]) == (8 if flags else 6)

    gpuprof("export", FILE, "-f", "html", "-o", "page.html")
    with browser.opened("page.html") as page:
        browser.wait_for(page, lambda: page.execute_script("return performance.getEntriesByName('drawn').length"))
        labels = [label.text for label in page.find_elements("css selector", "#track-labels > *")]
        assert labels[0] == "Collectives" and [label.split()[:2] for label in labels[1:9]] == [
            ["rank", str(rank)] for rank in range(8)
        ]
        assert "collectives of group" in page.find_element("id", "ranks").text
        page.find_element("css selector", "#timeline canvas").send_keys(Keys.DOWN)
        assert "Group" in page.find_element("id", "details").text


@pytest.mark.alone
def test_a_slow_link_is_communication_and_no_straggler(processes):
    pids = eight_ranks(processes, "--rank-5", "FAKECUDA_LINK_MBPS=10")
    result = report(capture(pids, "--inject", seconds=2), "--by", "collective")
    assert verdicts(result) == [("communication", None, marked_line(PARALLEL, "TENSOR"))]
    assert "1.0 MiB, at a bus bandwidth of 10.0 MB/s" in result["findings"][0]["text"]
    assert "check the links of ranks 4-5" in result["findings"][0]["advice"]
    slow = [row["bus_bytes_per_second"] for row in result["rows"] if row["bus_bytes_per_second"] < 1e9]
    assert slow == pytest.approx([1e7, 1e7], rel=0.01)


@pytest.mark.alone
def test_a_straggler_whose_gpu_is_throttled_is_told_as_that(processes, folder):
    pids = eight_ranks(processes, "--rank-5", "FAKECUDA_SLOWDOWN=3")
    nvml = [*fakecuda.nvml_prefix("hot"), "FAKECUDA_DEVICES=8", "FAKECUDA_SICK_DEVICE=5"]
    result = report(capture(pids, "--inject", "--socket", processes.daemon(folder, nvml).socket, seconds=2))
    straggler, health = result["findings"][:2]
    assert [(f["kind"], f["rank"]) for f in (straggler, health)] == [("straggler", 5), ("gpu_health", 5)]
    assert "Its GPU was throttled by heat" in straggler["text"] and "cooling" in straggler["advice"]
