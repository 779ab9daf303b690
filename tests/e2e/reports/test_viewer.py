"""The HTML report, in Chromium, with real clicks and keys. Its numbers are those of `report --json`."""

import contextlib
import json
from collections import Counter
from pathlib import Path

import browser
import pytest
import synthetic
from gpu_support import Job, environment
from readers import nvtx_library
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from support import DEBIAN, ROOT, Processes, folded, function_names, gpuprof, interrupt, report, trace, wait_until
from viewer_page import Page

MIB = 1 << 20

JOB = """
    import ctypes, gc, sys, threading, time
    import fake_launcher as cuda
    nvtx = ctypes.CDLL(sys.argv[1])
    address = cuda.u64()
    def keep(): cuda.driver.cuMemAlloc_v2(ctypes.byref(address), cuda.u64(1 << 20))
    def borrow(): cuda.driver.cuMemAlloc_v2(ctypes.byref(address), cuda.u64(128 << 20)); cuda.driver.cuMemFree_v2(address)
    def step():
        nvtx.nvtxRangePushA(b"step")
        keep(); borrow()
        nvtx.nvtxRangePushA(b"forward")
        cuda.launch("small", count=20, microseconds=50); cuda.copy(-1, 0, 4096)
        nvtx.nvtxRangePop()
        cuda.synchronize(); time.sleep(0.02)
        nvtx.nvtxRangePop()
    def spin():
        while True: pass
    threading.Thread(target=threading.Event().wait, name="sleeper", daemon=True).start()
    cuda.synchronize()
    print("ready", flush=True); input()
    for _ in range(5): step()
    threading.Thread(target=spin, name="spinner", daemon=True).start()
    while True: gc.collect()
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A real capture, which has something of every metric."""
    folder = tmp_path_factory.mktemp("viewer")
    processes = Processes()
    with contextlib.ExitStack() as cleanup, contextlib.chdir(folder):
        cleanup.callback(processes.end_all)
        target = processes.python(DEBIAN, JOB, nvtx_library(), env=environment())
        profiler = processes.profiler(target.pid, "--memory")
        print(file=target.stdin, flush=True)
        wait_until(lambda: any("[gc]" in stack for stack in folded("capture.gpuprof")))
        wait_until(
            lambda: any("spin" in function_names(stack) for stack in folded("capture.gpuprof", "--metric", "gil"))
        )
        interrupt(profiler)
    return folder / "capture.gpuprof"


def write_trace(file="rank0.json", rank=0, start_ms=0, name="gemm"):
    """100 ms: `load` for 40, then `forward`, which launches a kernel that runs from 60 to 90."""

    def event(category, name, start, length, pid=10 + rank, tid=10 + rank, **arguments):
        time = {"ts": 1000 * (start_ms + start), "dur": 1000 * length}
        return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, **time, "args": arguments}

    events = [
        event("python_function", "train.py(1): main", 0, 100),
        event("python_function", "train.py(10): load", 0, 40),
        event("python_function", "train.py(20): forward", 40, 60),
        event("cpu_op", "aten::mm", 45, 10),
        event("cuda_runtime", "cudaLaunchKernel", 50, 2, correlation=7),
        event(
            "kernel", name, 60, 30, pid=0, tid=7, device=0, stream=7, correlation=7, grid=[2, 1, 1], block=[64, 1, 1]
        ),
    ]
    Path(file).write_text(json.dumps({"distributedInfo": {"rank": rank}, "traceEvents": events}))
    return file


@pytest.fixture(scope="module")
def driver():
    with browser.chromium() as started:
        yield started


@pytest.fixture
def view(driver):
    """Writes a page and opens it. The test fails if the page logs an error."""
    with contextlib.ExitStack() as pages:

        def open_page(*arguments):
            gpuprof("view", *arguments, "--no-open", "-o", "page.html")
            pages.close()
            return Page(pages.enter_context(browser.opened("page.html", driver)))

        yield open_page


def in_units(value, result):
    return int(value + 500) // 1000 if result["unit"] == "us" else value


def assert_same_table(page, tab, result):
    flat = tab in ("kernel", "thread")
    rows = [(in_units(row[1], result), in_units(row[1 if flat else 2], result)) for row in page.rows(tab)]
    assert Counter(row for row in rows if row[1]) == Counter(
        (row["self"], row["total"]) for row in result["rows"] if row["total"]
    )
    assert in_units(page.value("#table-total"), result) == result["total"] > 0


def test_every_metric_and_table_is_the_reports(view, job):
    page = view(job)
    page.choose("#threads", "All")
    values = page.each("#metric option", "e.value")
    of_memory = {f"{metric} {pool}" for metric in ("alloc", "live", "peak") for pool in ("driver", "host")}
    assert values[:7] == "wall cpu gil samples gpu api nvtx".split() and set(values[7:]) == of_memory
    for value in values:
        page.choose_metric(value)
        for by in ["function", "line", "thread"] if value in ("wall", "gpu", "peak driver") else ["function"]:
            metric, *pool = value.split()
            result = report(job, "--metric", metric, ["--pool", pool] if pool else [], "--by", by)
            assert_same_table(page, by, result)
        assert in_units(page.value("#flame-total"), result) == result["total"]
    assert_same_table(page, "kernel", report(job, "--by", "kernel"))
    assert [(row[0], row[2]) for row in page.rows("kernel")][0] == ("small", 100)
    assert page.text("#ncu-command") == result["ncu_command"]
    shown = dict(page.each("#quality dd", "[e.dataset.key, Number(e.dataset.value)]"))
    assert "samples" in shown and shown == {key: result["quality"][key] for key in shown}


def test_a_range_over_everything_changes_no_sum(view, job):
    """With a range, the sums come from the timeline instead."""
    page = view(job)

    def totals():
        for value in page.each("#metric option", "e.value"):
            page.choose_metric(value)
            yield value, page.value("#flame-total")

    whole = dict(totals())
    page.enter_range(-1000, 1000)
    assert "in the selected" in page.text("#flame-total")
    assert dict(totals()) == pytest.approx(whole, rel=1e-6)


def test_threads_gil_and_gc_have_tracks_and_a_filter(view, job):
    page = view(job)
    assert {"GIL holder", "Garbage collection", "MainThread", "Ranges", "CUDA calls", "spinner", "GPU 0"} < set(
        page.tracks()
    )
    assert "sleeper" not in page.tracks() and not any("sleeper" in row[0] for row in page.rows("thread"))
    page.click(".track.muted button")
    assert "sleeper" in page.tracks()

    page.choose("#threads", "spinner")
    assert "MainThread" not in page.tracks()
    assert_same_table(page, "line", report(job, "--thread", "spinner", "--by", "line"))

    page = view(job, "--thread", "spinner", "--metric", "gil", "--no-native")
    assert "only --thread spinner" in page.text("#subtitle") and "GPU 0" not in page.tracks()
    assert_same_table(page, "function", report(job, "--thread", "spinner", "--metric", "gil", "--no-native"))


def test_memory_by_line(view, job):
    page = view(job)
    assert page.text("#memory-levels").startswith("133.0 MiB at the peak, 5.0 MiB at the end")
    assert page.each("#memory-lines li", "[e.textContent.split(':')[0], Number(e.dataset.value)]") == [
        ["borrow", 128 * MIB],
        ["keep", 5 * MIB],
    ]
    top = page.script("arguments[0].getBoundingClientRect().top", page.show(page.find("#memory canvas")))
    page.pixels("#memory canvas")
    end = report(job)["memory"][0]["end"]["time_us"] / 1000
    first, last = page.viewport()
    page.pointer_at("#memory canvas", ((end + last) / 2 - first) / (last - first), top + 100).perform()
    assert page.each("#tooltip > *")[0] == "5.0 MiB allocated" and "keep (" in page.text("#tooltip")

    page.enter_range((end + 1) / 1000, 1000)
    for metric, expected in ("alloc", 0), ("live", 5 * MIB), ("peak", 5 * MIB):
        page.choose_metric(f"{metric} driver")
        assert page.value("#flame-total") == expected


def test_a_kernel_leads_to_its_launch(view):
    page = view(write_trace())
    page.pointer_on_track("GPU 0", 75).click().perform()
    assert page.text("#details h3") == "gemm"
    assert page.each("#details li") == ["aten::mm", "forward (train.py:20)", "main (train.py:1)"]
    facts = page.facts()
    assert (facts["Duration"], facts["Launch call"]) == ("30.0 ms", "cudaLaunchKernel, 10.0 ms earlier")
    assert facts["Grid, block"] == "2 × 1 × 1, 64 × 1 × 1"

    page.press("Go to the launch call")
    assert (page.text("#details h3"), page.facts()["Duration"]) == ("cudaLaunchKernel", "2.00 ms")
    page.keys("l")
    assert page.text("#details h3") == "gemm"
    page.press("Zoom to it")
    start, end = page.viewport()
    assert 50 < start <= 60 and 90 <= end < 100

    page.press("Fit all")
    page.pointer_on_track("GPU 0", 20).click().perform()
    assert not page.find("#details").is_displayed()


def test_a_dragged_range_filters_the_rest(view):
    file = write_trace()
    page = view(file)
    page.pointer_on_track("GPU 0", 44, page.pointer_on_track("GPU 0", 20).click_and_hold()).release().perform()
    assert page.self_by_name("line") == pytest.approx(
        {"load (train.py:10)": 20e6, "forward (train.py:20)": 4e6}, abs=0.3e6
    )
    assert page.value("#flame-total") == pytest.approx(24e6, abs=0.5e6)
    assert page.rows("kernel") == []

    page.press("Clear")
    assert page.value("#flame-total") == 100e6
    page.enter_range(0.03, 0.07)
    for by in "function", "op", "kernel":
        assert_same_table(page, by, report(file, "--from", "30ms", "--to", "70ms", "--by", by))

    page = view(file, "--from", "30ms", "--to", "50ms")
    assert page.viewport() == [30, 50] and page.value("#flame-total") == 20e6


def test_the_timeline_pans_and_zooms(view, driver):
    page = view(write_trace())
    whole = page.pixels("#timeline canvas")
    page.click("#zoom-in")
    assert page.viewport() == [25, 75] and page.pixels("#timeline canvas") != whole
    dragging = page.pointer_on_track("GPU 0", 60).key_down(Keys.SHIFT).click_and_hold()
    page.pointer_on_track("GPU 0", 50, dragging).release().key_up(Keys.SHIFT).perform()
    assert page.viewport() == pytest.approx([35, 85], abs=0.3)

    origin = ScrollOrigin.from_element(page.find("#timeline canvas"))
    ActionChains(driver).key_down(Keys.CONTROL).scroll_from_origin(origin, 0, -100).key_up(Keys.CONTROL).perform()
    browser.wait_for(driver, lambda: page.viewport()[0] > 40 and page.viewport()[1] < 80)
    page.keys("0")
    assert page.viewport() == [0, 100]
    page.keys("wd")
    assert page.viewport() == [35, 85]


def test_the_flame_graph_zooms_inverts_and_searches(view):
    page = view(write_trace())
    assert page.click_flame(0.8, 2) == ("load (train.py:10)", 40)
    assert page.click_flame(0.1, 2) == ("load (train.py:10)", 40), "it fills the width now"
    page.press("Reset zoom")
    assert page.click_flame(0.1, 2) == ("forward (train.py:20)", 60)

    page.press("Invert")
    assert page.click_flame(0.1, 1) == ("forward (train.py:20)", 50)
    assert page.click_flame(0.9, 2) == ("main (train.py:1)", 50)

    plain = page.pixels("#flame canvas")
    page.keys("/", "ATEN::")
    assert page.text("#matches") == "10.0 ms (10.0%) matches" and page.pixels("#flame canvas") != plain
    assert [row[0] for row in page.rows("function")] == ["aten::mm"]


def test_a_thread_unfolds_and_library_frames_fold_away(view):
    page = view(write_trace())
    page.pointer_on_track("thread 10", 20).click().perform()
    assert page.text("#details h3") == "load (train.py:10)"
    page.press("thread 10")
    page.pointer_on_track("thread 10", 20).click().perform()
    assert (page.text("#details h3"), page.facts()["Duration"]) == ("main (train.py:1)", "100 ms")

    file = Path("rank0.json")
    file.write_text(file.read_text().replace("train.py(20)", "/lib/site-packages/model.py(20)"))
    page = view(file)
    assert page.self_by_name("own") == {"main (train.py:1)": 60e6, "load (train.py:10)": 40e6}
    page.choose("#frames", "Your code")
    assert page.click_flame(0.45, 2) == ("aten::mm", 10)


def test_tables_sort(view):
    page = view(write_trace())
    assert [row[1] / 1e6 for row in page.rows("function")] == [50, 40, 8, 2, 0]
    page.press("Total")
    assert page.each("#table tbody .code")[0] == "main (train.py:1)" and page.each("th[aria-sort=descending]") == [
        "Total"
    ]
    page.press("Total")
    assert page.each("#table tbody .code")[0] == "cudaLaunchKernel"
    page.press("Name")
    assert page.each("#table tbody .code") == sorted(page.each("#table tbody .code"))


def test_by_keyboard_alone(view):
    page = view(write_trace())

    def tab_to(label):
        for _ in range(40):
            page.keys(Keys.TAB)
            assert (name := page.driver.switch_to.active_element.accessible_name), "every control has a name"
            if name == label:
                return
        pytest.fail(f"Tab never reaches {label}")

    tab_to("Timeline")
    page.keys(Keys.DOWN, Keys.LEFT)
    assert page.text("#details h3") == "load (train.py:10)"
    page.keys(Keys.RIGHT, Keys.ENTER)
    assert page.value("#flame-total") == 60e6
    page.keys(Keys.DOWN * 5)
    assert page.text("#details h3") == "gemm"
    page.keys(Keys.ESCAPE)
    assert page.value("#flame-total") == 100e6

    tab_to("Flame graph")
    page.keys(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert page.flame_cursor() == ("load (train.py:10)", 40) and page.find("#flame-reset").is_enabled()
    tab_to("Your lines")
    page.keys(Keys.LEFT, Keys.LEFT)
    assert page.each("[role=tab][aria-selected=true]") == ["Kernels"] and page.each("#table tbody .code") == ["gemm"]


def test_the_theme_follows_the_system_and_the_button(view, driver):
    def prefer(*schemes):
        features = [{"name": "prefers-color-scheme", "value": scheme} for scheme in schemes]
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def look():
        return page.each("body", "Number(getComputedStyle(e).backgroundColor.match(/\\d+/))")[0], page.pixels(
            "#flame canvas"
        )

    try:
        prefer("dark")
        page = view(write_trace())
        dark = look()
        page.click("#theme")
        light = look()
    finally:
        prefer()
    assert dark[0] < 50 and light[0] > 200 and dark[1] != light[1]


def test_ranks_lie_on_one_clock(view):
    files = [write_trace("b.json", rank=1, start_ms=100, name="later"), write_trace("a.json")]
    page = view(*files)
    assert page.viewport() == [0, 200] and [name for name in page.tracks() if "rank" in name] == ["rank 0", "rank 1"]
    page.pointer_on_track("GPU 0", 175, nth=1).click().perform()
    assert (page.text("#details h3"), page.facts()["Launch call"]) == ("later", "cudaLaunchKernel, 10.0 ms earlier")

    page = view(*files, "--rank", 1)
    assert "rank 0" not in page.tracks() and list(page.self_by_name("kernel")) == ["later"]


def test_gpus_steps_and_findings_of_a_real_trace(view):
    file = trace("cuda_graphs.json.gz")
    page, result = view(file), report(file, "--by", "op")
    for part, key in (
        ("compute", "compute_us"),
        ("communication", "communication_us"),
        ("copies", "copy_us"),
        ("idle", "idle_us"),
    ):
        assert page.each(f"[data-part={part}]", "e.dataset.value / 1000") == [gpu[key] for gpu in result["gpus"]]
    largest = page.each("#gpus .causes li:first-child", "[e.dataset.cause, e.dataset.value / 1000]")
    assert largest == [[gpu["idle"][0]["cause"], gpu["idle"][0]["time_us"]] for gpu in result["gpus"]]
    assert page.each("#findings p") == [finding["text"] for finding in result["findings"]]
    assert_same_table(page, "op", result)

    step = result["steps"][0]["steps"][0]
    page.pointer_on_track("Steps", (step["start_us"] + step["duration_us"] / 2) / 1000).click().perform()
    page.press("Filter to its time")
    assert page.text("#details h3").startswith("Step 1")
    expected = [step["start_us"] / 1e6, (step["start_us"] + step["duration_us"]) / 1e6]
    assert page.each("#from, #to", "e.valueAsNumber") == pytest.approx(expected, abs=1e-4)


def test_operators_with_ranges_and_backward_are_the_reports(view, processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("import train_transformer as job; model, optimizer = job.build('cuda')")
    job.captured("job.train_step(model, optimizer, 'cuda')")
    page = view("capture.gpuprof")
    page.choose_metric("gpu")
    for by in "op", "line":
        assert_same_table(page, by, report("capture.gpuprof", "--metric", "gpu", "--by", by))


def test_a_finding_leads_to_its_line(view, job):
    page, findings = view(job), report(job)["findings"]
    assert page.each("#findings li", "[e.dataset.kind, e.querySelector('p').textContent]") == [
        [f["kind"], f["text"]] for f in findings
    ]
    peak = next(finding for finding in findings if finding["kind"] == "peak")
    assert page.text("[data-kind=peak] button") == f"{Path(peak['file']).name}:{peak['line']}"
    page.click("[data-kind=peak] button")
    assert page.find("#metric").get_property("value") == "peak driver" and page.value("#matches") == 128 * MIB


def test_source_stands_beside_a_finding_and_the_hot_lines(view):
    file = ROOT / "tests/fixtures/cases/trainer-collator.gpuprof"
    page, finding = view(file), report(file)["findings"][0]
    assert page.text("#findings .quote") == finding["source"]
    lines = page.each(
        "#source tr", "[Number(e.dataset.line), Number(e.cells[0].dataset.value), e.cells[2].textContent]"
    )
    program = (ROOT / "tests/cases/hf_trainer.py").read_text().splitlines()
    assert len(lines) >= 7 and all(text == program[number - 1] for number, _, text in lines)
    assert max(lines, key=lambda line: line[1])[0] == finding["line"]
    phases = dict(page.each("#phases li", "[e.dataset.phase, Number(e.dataset.value)]"))
    assert phases["data"] / 1000 == pytest.approx(report(file, "--by", "phase")["rows"][0]["self"], abs=1)


@pytest.mark.parametrize("name", ["triton.json.gz", "cpu_only.json.gz", "nccl_rank1.json.gz"])
def test_odd_traces(view, name):
    page = view(trace(name))
    page.show(page.find("#timeline canvas")).send_keys(Keys.DOWN * 3, Keys.RIGHT, "flw")
    assert page.find("#details").is_displayed()
    assert_same_table(page, "function", report(trace(name), "--metric", page.find("#metric").get_property("value")))


def test_a_damaged_capture_opens_with_its_warning(view, job):
    Path("cut.gpuprof").write_bytes(job.read_bytes()[:-10])
    page = view("cut.gpuprof")
    assert report("cut.gpuprof")["warnings"][0]["text"] in page.text("#warnings")


@pytest.mark.long
def test_a_timeline_past_the_limit_says_where_it_ends(view):
    """A kernel of 500 ns each microsecond, for 5.1 s."""
    count, capture = 5_100_000, synthetic.Capture(1, seconds=6).thread("MainThread", [])
    capture.launch(capture.pid, (("train", "train.py", 2, 1),), 0, "tiny", 0.0005)
    capture.events.start_delta.extend([1000] * (count - 1))
    for name in "type", "stack", "tid", "duration_ns", "id_delta", "amount":
        column = getattr(capture.events, name)
        column.extend([column[0]] * (count - 1))
    page = view(capture.save("long.gpuprof"))
    assert "end 5.000 s into the capture" in page.text("#warnings")
    assert page.viewport() == pytest.approx([0, 5000], abs=0.001) and page.value("#flame-total") == 500 * count
    page.pointer_on_track("GPU 0", 4000).click().perform()
    assert (page.text("#details h3"), page.facts()["Duration"]) == ("tiny", "500 ns")


def test_a_capture_with_nothing_in_it(view):
    page = view(synthetic.Capture(1, seconds=1).save("empty.gpuprof"))
    assert page.find("#no-findings").is_displayed() and page.find("#no-rows").is_displayed()
    assert not page.find("#timeline").is_displayed()


def test_names_stay_text(view):
    hostile = "\"';\n\x1b[2J</script><script>window.ran=1</script><img src=x onerror=window.ran=1><!--$&@"
    file = Path(write_trace(name=hostile))
    file.write_bytes(file.read_bytes().replace(b"load", json.dumps(hostile)[1:-1].encode()).replace(b"@", b"\xff"))
    spelled = hostile.replace("\n", "\\x0a").replace("\x1b", "\\x1b").replace("@", "\ufffd")

    page = view(file)
    assert "window.ran" not in Path("page.html").read_text()
    page.pointer_on_track("GPU 0", 75).perform()
    assert page.text("#tooltip .code") == spelled
    page.pointer_on_track("GPU 0", 75).click().perform()
    assert page.text("#details h3") == spelled
    assert page.click_flame(0.8, 2)[0] == f"{spelled} (train.py:10)"
    assert list(page.self_by_name("kernel")) == [spelled]
    assert page.script("[window.ran, document.images.length]") == [None, 0]


def test_the_page_loads_nothing(view, job):
    page = view(job)
    assert page.script("performance.getEntriesByType('resource')") == []
    assert page.each("meta[http-equiv=Content-Security-Policy]", "e.content")[0].startswith(
        "default-src 'none'; script-src 'sha256-"
    )
