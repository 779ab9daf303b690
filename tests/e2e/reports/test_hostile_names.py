"""A job whose every name is markup, an escape or broken text. Each stays text in every output."""

import contextlib
import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import browser
import pytest
from gpu_support import environment
from readers import load_chrome, load_speedscope, nvtx_library, pprof, slices
from support import DEBIAN, FORMAT_1_CAPTURE, Processes, gpuprof, interrupt, wait_until

MARKUP = "</script><script>window.ran=1</script><img src=x onerror=window.ran=1>]]><!--&amp;"
NASTY = f'"rank": 9,\'\\;\n\r\t\x1b[2J\x1b]0;x\x07\x9b\u2028{{}}%s{MARKUP}'.encode() + b"\xff\xc3("
# With each byte that is not UTF-8 replaced, and then with control characters spelled out.
AS_TEXT = NASTY.decode(errors="replace")
SPELLED = re.sub("[\0-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", AS_TEXT)
CONTROL = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f]")

JOB = """
    import ctypes, os, sys, threading
    import fake_launcher as cuda
    nvtx, nasty = ctypes.CDLL(sys.argv[1]), sys.argv[2]
    def work():
        cuda.synchronize()
        print("ready", flush=True)
        input()
        nvtx.nvtxRangePushA(os.fsencode("range" + nasty))
        cuda.driver.fakecuda_launch(os.fsencode("kernel" + nasty), cuda.u64(1000000), 0, 0, 1)
        cuda.driver.cuMemAlloc_v2(ctypes.byref(cuda.u64()), cuda.u64(1 << 20))
        cuda.synchronize()
        nvtx.nvtxRangePop()
        print("done", flush=True)
        input()
    name = "function" + nasty
    work.__code__ = work.__code__.replace(co_name=name, co_qualname=name, co_filename="file" + nasty.replace("/", "|"))
    threading.current_thread().name = "thread" + nasty
    work()
"""

CLICK_AND_READ = """
    const [element, done] = arguments;
    element.click();
    requestAnimationFrame(() => requestAnimationFrame(() => done(document.querySelector("#main").textContent)));
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """It stays alive, and its capture is `job.capture`."""
    folder = tmp_path_factory.mktemp("hostile")
    processes = Processes()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(processes.end_all)
        with contextlib.chdir(folder):
            target = processes.python(DEBIAN, JOB, nvtx_library(), os.fsdecode(NASTY), env=environment())
            target.capture = folder / "capture.gpuprof"
            profiler = processes.profiler(target.pid, "--memory")
            print(file=target.stdin, flush=True)
            assert target.stdout.readline() == "done\n"
            wait_until(lambda: "function" in gpuprof("export", target.capture, "-f", "folded").stdout)
            target.summary = "".join(interrupt(profiler))
        yield target


@pytest.fixture(scope="module")
def driver():
    with browser.chromium() as started:
        yield started


def printed(*arguments):
    """Decoding is strict, so this fails on invalid UTF-8 too."""
    result = gpuprof(*arguments)
    assert not CONTROL.search(result.stdout + result.stderr)
    return result.stdout


def strings_in(value):
    if isinstance(value, dict | list):
        return {text for item in (value.values() if isinstance(value, dict) else value) for text in strings_in(item)}
    return {value} if isinstance(value, str) else set()


def assert_nothing_ran(page):
    assert page.execute_script("return [window.ran, document.querySelector('img[src=x]')]") == [None, None]


def test_the_summary_and_the_tables(job):
    assert not CONTROL.search(job.summary) and "thread" + SPELLED[:20] in job.summary
    assert "function" + SPELLED[:20] in printed("report", job.capture)
    for flags, name in [
        (["--by", "function"], "function"),
        (["--by", "line"], "function"),
        (["--by", "stack"], "function"),
        (["--by", "thread"], "thread"),
        (["--by", "kernel"], "kernel"),
        (["--by", "function", "--metric", "nvtx"], "range"),
        (["--by", "line", "--metric", "live"], "function"),
    ]:
        assert name + SPELLED[:20] in printed("report", job.capture, *flags), flags
        assert any(
            name + AS_TEXT in text for text in strings_in(json.loads(printed("report", job.capture, "-j", *flags)))
        )


def test_a_dump(job):
    text = printed("dump", "-p", job.pid)
    assert "function" + SPELLED in text and "thread" + SPELLED in text
    found = strings_in(json.loads(printed("dump", "-p", job.pid, "--json")))
    assert {"function" + AS_TEXT, "file" + AS_TEXT.replace("/", "|"), "thread" + AS_TEXT, AS_TEXT} <= found


def test_an_error_that_lists_threads(job):
    error = gpuprof("report", job.capture, "--thread", "absent", status=1).stderr
    assert not CONTROL.search(error) and "thread" + SPELLED in error


def test_folded_stacks(job):
    (line,) = printed("export", job.capture, "-f", "folded", "--metric", "gpu", "--threads").split("\n")[:-1]
    _, thread, _, function, kernel = line.rpartition(" ")[0].split(";")
    name = SPELLED.replace(";", ",")
    assert (
        thread.endswith(f"thread{name}]") and function.startswith(f"function{name} (file") and kernel == "kernel" + name
    )


def test_a_chrome_trace(job):
    Path("out.json").write_text(printed("export", job.capture, "-f", "chrome"))
    trace = load_chrome("out.json")
    assert [event["name"] for event in slices(trace, "user_annotation", "kernel")] == [
        "range" + AS_TEXT,
        "kernel" + AS_TEXT,
    ]
    assert any(event["name"].endswith("): function" + AS_TEXT) for event in slices(trace, "python_function"))
    titles = [event["args"].get("name", "") for event in trace["traceEvents"] if event["ph"] == "M"]
    assert any(title.startswith("thread" + AS_TEXT) for title in titles)
    assert any(title.endswith(" " + AS_TEXT) for title in titles)
    # This is how HolisticTraceAnalysis finds a rank.
    assert not re.search(r'"rank":\s+\d', Path("out.json").read_text())
    assert "kernel" + AS_TEXT in strings_in(json.loads(printed("report", "out.json", "--by", "kernel", "-j")))


def test_pprof_speedscope_and_the_memory_snapshot(job):
    gpuprof("export", job.capture, "-o", "out.pprof")
    raw = pprof("out.pprof", "-raw")
    assert not CONTROL.search(raw) and all(name + SPELLED in raw for name in ("function", "thread", "kernel", "range"))
    Path("out.json").write_text(printed("export", job.capture, "-f", "speedscope", "--metric", "gpu"))
    assert {"function" + AS_TEXT, "kernel" + AS_TEXT} <= strings_in(load_speedscope("out.json"))
    gpuprof("export", job.capture, "-f", "memory-snapshot", "-o", "memory.json")
    assert "function" + AS_TEXT in strings_in(json.loads(Path("memory.json").read_text()))


def test_the_flame_graph(job, driver):
    Path("out.svg").write_text(printed("export", job.capture, "-f", "svg", "--metric", "gpu", "--threads"))
    assert len(ElementTree.parse("out.svg").findall(".//{*}script")) == 1
    with browser.opened("out.svg", driver) as page:
        page.find_elements("css selector", "[data-box]")[-1].click()
        assert (
            page.find_element("css selector", "#details").get_property("textContent").startswith(f"kernel{SPELLED}: ")
        )
        assert_nothing_ran(page)


def test_a_diff(job, driver):
    files = [FORMAT_1_CAPTURE, job.capture]
    printed("diff", files, "--by", "stack", "-o", "change.svg")
    assert any("function" + AS_TEXT in text for text in strings_in(json.loads(printed("diff", files, "--json"))))
    with browser.opened("change.svg", driver) as page:
        tooltips = page.execute_script("return Array.from(document.querySelectorAll('title'), t => t.textContent)")
        assert any("function" + SPELLED[:10] in tooltip for tooltip in tooltips)
        assert_nothing_ran(page)


def test_the_html_report(job, driver):
    Path("out.html").write_text(printed("export", job.capture, "-f", "html"))
    with browser.opened("out.html", driver) as page:
        browser.wait_for(page, page.find_element("css selector", "#main").is_displayed)
        shown = ""
        for metric in page.find_elements("css selector", "#metric option"):
            metric.click()
            for tab in page.find_elements("css selector", "#tabs [role=tab]"):
                shown += page.execute_async_script(CLICK_AND_READ, tab)
        assert all(name + SPELLED in shown for name in ("function", "thread", "range"))
        # A kernel is shown without what looks like its template arguments.
        assert "kernel" + SPELLED.partition("<")[0] in shown
        assert_nothing_ran(page)
