"""diff finds what was planted, and nothing else. The statistics are tried on captures that never vary."""

import json
import random
import re
from pathlib import Path
from time import sleep
from xml.etree import ElementTree

import pytest
from gpu_support import Job
from support import DEBIAN, FORMAT_1_CAPTURE, WORKLOADS, gpuprof, interrupt, marked_line, report, trace
from synthetic import BLOCKED, Capture

TIMES = {"load": 20, "forward": 12, "backward": 18, "log": 10}
BY_STEP = ["--step-function", "step"]


def loop(times=TIMES, file="/home/a/train.py", top=10, kernels=None):
    """step() calls one function a line, each of them installed. A time of None is a line that takes none."""
    main = ("<module>", file, top + 30, 1)
    phases = []
    for line, (name, time) in enumerate(times.items(), top + 1):
        stack = (main, ("step", file, line, top), (name, "/venv/site-packages/library.py", 5, 1))
        if time is not None:
            phases.append((stack, time, *([f"{name}_kernel", kernels[name]] if kernels else [])))
    return [*phases, ((main,), 15)]


def job(name, seed, phases=None, **settings):
    parked = [((("wait", "/home/a/pool.py", 3, 1),), 1000)]
    made = Capture(seed, **settings).thread("MainThread", phases or loop())
    return made.thread(f"Thread-{seed}", parked, BLOCKED).save(name)


def diff(*arguments):
    return json.loads(gpuprof("diff", *arguments, "--json").stdout)


def changes(result, key="line"):
    """By what factor each row that changed did."""
    rows = [row for row in result["rows"] if row["changed"]]
    return {row[key]: row["after"] / row["before"] if row["before"] else "new" for row in rows}


def about(value):
    return pytest.approx(value, rel=0.2)


def test_a_real_change(processes):
    for name, seconds in (("before", 0.2), ("after", 0.002)):
        target = processes.ready(DEBIAN, WORKLOADS / "three_phases.py", seconds)
        profiler = processes.profiler(target.pid, "--no-native", file=name)
        # Not for a fixed time, in which a busy machine gives few samples.
        while report(name)["quality"]["ticks"] < 300:
            assert profiler.poll() is None
            sleep(0.3)
        interrupt(profiler)
    rows = {row["line"]: row for row in diff("before", "after")["rows"] if row["name"] == "load"}
    row = rows[marked_line("three_phases.py", "planted")]
    assert row["changed"] and row["change"] < 0


def test_lengths_rates_and_ids_do_not_matter():
    before = job("before", 1, seconds=30, rate=200)
    after = job("after", 2, seconds=4, rate=40, pid=7000)
    for flags in ([], ["--metric", "samples"], ["--metric", "cpu"], ["--by", "thread"], ["--by", "stack"], BY_STEP):
        result = diff(before, after, *flags)
        assert changes(result, "name") == {}
        assert result["rows"] and all(row["before"] > 0 and row["after"] > 0 for row in result["rows"])
    text = gpuprof("diff", before, after).stdout
    assert "as time a second" in text and "No change beyond noise in 6 rows" in text
    assert re.search(r"The smallest change that could have been seen is [\d.]+ ms a second", text)


def moody_loop(seed):
    """Stays for about half a second in each mood, so that its samples are far from independent."""
    chance = random.Random(seed)
    while True:
        phases = loop({name: time * chance.lognormvariate(0, 0.8) for name, time in TIMES.items()})
        yield from phases * chance.randrange(1, 12)


@pytest.mark.parametrize("flags", [[], BY_STEP], ids=["seconds", "steps"])
def test_noise_is_no_change(flags):
    files = [job(f"{seed}.gpuprof", seed, moody_loop(seed), seconds=10) for seed in range(40)]
    alarms = sum(bool(changes(diff(*pair, *flags))) for pair in zip(files, files[1:], strict=False))
    assert alarms <= 1


def test_a_change_of_the_stated_size_is_seen():
    before = job("before", 1)
    row = next(row for row in diff(before, job("same", 2), *BY_STEP)["rows"] if row["line"] == 13)
    more = 2 * row["detectable"] / 1000
    after = job("after", 3, loop({**TIMES, "backward": TIMES["backward"] + more}))
    assert list(changes(diff(before, after, *BY_STEP))) == [13]


def test_by_the_step():
    before, after = job("before", 1), job("after", 2, loop({**TIMES, "load": 5}), seconds=12)
    result = diff(before, after, *BY_STEP)
    assert result["per"] == "step" and changes(result) == {11: about(0.25)}
    assert result["rows"][0]["before"] == about(20_000)
    assert result["step_us"]["changed"] and result["step_us"]["change"] == about(-15_000)
    assert re.search(r"A step took [\d.]+ ms and now takes", gpuprof("diff", before, after, *BY_STEP).stdout)
    assert "too few to compare by the step" in gpuprof("diff", before, after, "--step-function", "absent").stderr


@pytest.mark.parametrize("time", [5, 60])
def test_without_steps_the_other_lines_do_not_seem_to_change(time):
    before, after = job("before", 1), job("after", 2, loop({**TIMES, "load": time}))
    result = diff(before, after)
    assert result["per"] == "work" and changes(result) == {11: about(time / 20)}
    assert result["paces"][0]["work_us"]["after"] == about(1e6 * (55 + time) / 75)
    assert changes(diff(before, after, "--by", "function"), "name") == {"load": about(time / 20)}


def test_a_vague_pace_hides_no_large_change():
    for seed in range(10):
        before = job("before", seed, loop({"load": 300, "forward": 15}), seconds=4)
        after = job("after", seed + 10, loop({"load": 3, "forward": 15}), seconds=4)
        assert changes(diff(before, after))[11] < 0.2


def test_of_two_lines_it_says_that_either_may_have_changed():
    before, after = job("before", 1, loop({"load": 15})), job("after", 2, loop({"load": 5}))
    result = diff(before, after)
    assert result["ambiguous"] and result["per"] == "second"
    assert "only because another shrank" in gpuprof("diff", before, after).stdout


@pytest.mark.parametrize("file", ["/home/a/train.py", "/mnt/checkout/train.py", "/home/a/train_v2.py"])
def test_edited_and_moved_code(file):
    """Lines were added above the function and in it, one was removed, and one got cheaper."""
    edited = {"load": 20, "comment": None, "more": None, "forward": 4, "log": 10, "clip": 8}
    before, after = job("before", 1), job("after", 2, loop(edited, file, top=25))
    rows = {(row["before_line"], row["line"]): row for row in diff(before, after, *BY_STEP)["rows"]}
    assert {lines: row["changed"] for lines, row in rows.items()} == {
        (3, 3): False,
        (40, 55): False,
        (11, 26): False,
        (12, 29): True,
        (13, 13): True,
        (14, 30): False,
        (None, 31): True,
    }
    assert rows[13, 13]["after"] == 0 and rows[12, 29]["file"] == file
    assert f"step ({Path(file).name}:29), was line 12" in gpuprof("diff", before, after, *BY_STEP).stdout


@pytest.mark.parametrize("by", ["line", "function"])
def test_rows_are_those_of_report(by):
    file = FORMAT_1_CAPTURE
    reported = report(file, "--by", by)
    compared = diff(file, file, "--by", by)
    ours, theirs = {}, {}
    for row in compared["rows"]:
        ours[row["name"]] = ours.get(row["name"], 0) + row["after"] * compared["after"]["duration_us"] / 1e6
    for row in filter(lambda row: row["self"], reported["rows"]):
        theirs[row["name"]] = theirs.get(row["name"], 0) + row["self"]
    assert ours == pytest.approx(theirs, abs=10)


@pytest.mark.parametrize("flags", [[], BY_STEP], ids=["work", "steps"])
def test_kernels(flags):
    """A slower host launches fewer kernels a second, which is no change in them."""
    kernels = {"load": 1, "forward": 4, "backward": 6, "log": 2}
    before = job("before", 1, loop(kernels=kernels))
    after = job("after", 2, loop({**TIMES, "load": 70}, kernels={**kernels, "forward": 3}))
    assert changes(diff(before, after, "--by", "kernel", *flags), "name") == {"forward_kernel": about(0.75)}
    assert changes(diff(before, after, "--metric", "gpu", *flags)) == {12: about(0.75)}
    assert changes(diff(before, job("same", 3, loop(kernels=kernels)), "--by", "kernel", *flags)) == {}


def test_memory(processes):
    target = Job(processes)
    target.run("""
        import time
        def allocate(size):
            address = u64()
            driver.cuMemAlloc_v2(ctypes.byref(address), u64(size))
            return address
        def same(): return allocate(1 << 20)
        def grown(size): return allocate(size)
        def work(size):
            for _ in range(100):
                for address in same(), grown(size): driver.cuMemFree_v2(address)
                time.sleep(0.005)
            return same(), grown(size)
    """)
    for name, size in (("before", 1 << 20), ("after", 3 << 20)):
        target.captured(f"work({size})", "--memory")
        Path("capture.gpuprof").rename(name)
    flags = ["before", "after", "--by", "stack", "--metric"]
    assert list(changes(diff(*flags, "live"), "name").values()) == [3]
    ((stack, factor),) = changes(diff(*flags, "alloc"), "name").items()
    assert "grown" in stack and factor == about(3)


def test_traces():
    result = diff(trace("alexnet.json.gz"), trace("alexnet.json.gz"), "--by", "kernel")
    assert result["rows"] and all(row["before"] == row["after"] and not row["changed"] for row in result["rows"])


def test_the_flame_graph_colours_only_real_changes():
    before, after = job("before", 1), job("after", 2, loop({**TIMES, "load": 5, "log": 30}, top=20))
    gpuprof("diff", before, after, *BY_STEP, "-o", "change.svg")
    boxes = ElementTree.parse("change.svg").iterfind(".//*[@data-box]")
    hues = {box[0].text.split(" (")[0]: int(re.search(r"\d+", box[1].get("fill"))[0]) for box in boxes}
    grey = hues["forward"]
    assert hues["backward"] == hues["wait"] == grey
    assert 180 < hues["load"] < 260 and grey != hues["log"] < 30


def test_hostile_names_stay_text():
    name = "a\"'\n;</script>\x1b[2J\x9b\udcff"
    before = job("before", 1, loop({**TIMES, name: 5}, file=f"/{name}.py"))
    after = job("after\x1b", 2, loop({**TIMES, name: 50}, file=f"/{name}.py"))
    for by in ("function", "stack"):
        text = gpuprof("diff", before, after, "--by", by, "-o", "change.svg").stdout
        assert r"\x0a" in text and not re.search("[\x1b\x9b]", text)
    assert any("</script>" in text for text in ElementTree.parse("change.svg").getroot().itertext())
    assert diff(before, after, "--by", "function")["rows"][0]["name"] == name.replace("\udcff", "\ufffd")


def test_too_little_to_compare():
    whole = job("whole", 1)
    assert "too short" in gpuprof("diff", whole, whole, "--to", "80ms").stdout
    Path("cut").write_bytes(Path(whole).read_bytes()[:40])
    assert "has no samples" in gpuprof("diff", whole, "cut", status=1).stderr
    assert "nothing of the metric gpu" in gpuprof("diff", whole, whole, "--by", "kernel", status=1).stderr
    assert "in whole, no thread matches" in gpuprof("diff", whole, whole, "--thread", "x", status=1).stderr
    for wrong in ([whole], [whole] * 3, [whole, whole, "-o", whole]):
        assert "fix:" in gpuprof("diff", *wrong, status=2).stderr
