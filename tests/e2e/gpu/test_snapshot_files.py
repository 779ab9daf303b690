"""PyTorch's own memory snapshots as input. PyTorch writes them here, on the stand-in for CUDA."""

import gzip
import json
import os
import pickle
import struct
from pathlib import Path

import browser
import interpreters
import pytest
from gpu_support import environment, warnings_of
from support import WORKLOADS, folded, function_names, gpuprof, marked_line, report, run

MIB = 1 << 20
JOB = "memory/dump_snapshots.py"


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """The folder of the job's files."""
    folder = tmp_path_factory.mktemp("snapshots")
    variables = environment(None, devices=2, memory_mb=512, tally=folder / "tally.json")
    run(interpreters.find("torch"), WORKLOADS / JOB, env=variables, cwd=folder)
    return folder


def truth(dumps, name):
    """What torch.cuda said when the snapshot was taken."""
    return json.loads((dumps / "truth.json").read_text())[name]


def loaded(file):
    return pickle.loads(file.read_bytes())


def write(data, name="made.pickle"):
    Path(name).write_bytes(data if isinstance(data, bytes) else pickle.dumps(data))
    return name


def bytes_at(file, mark, *flags):
    rows = report(file, "--by", "line", *flags)["rows"]
    return sum(row["total"] for row in rows if row["file"].endswith(JOB) and row["line"] == marked_line(JOB, mark))


def findings(file):
    return [(finding["kind"], finding["line"]) for finding in report(file)["findings"]]


def refusal(file):
    printed = gpuprof("report", file, status=1).stderr
    assert str(file) in printed and len(printed.splitlines()) == 2, printed
    return printed


@pytest.mark.parametrize("name", ["plain", "state", "healthy", "leak", "wrapped", "oom", "fragmented", "native"])
def test_the_totals_are_pytorchs(dumps, name):
    result = report(dumps / f"{name}.pickle")
    ends = [[pool["end"]["allocated"], pool["end"]["reserved"]] for pool in result["memory"]]
    assert ends == truth(dumps, name)["ends"] and not result["warnings"]
    assert (result["metric"], result["total"]) == ("live", sum(allocated for allocated, _ in ends))


def test_a_leak_and_its_peak(dumps):
    file = dumps / "leak.pickle"
    assert findings(file) == [("leak", marked_line(JOB, "LEAK")), ("peak", marked_line(JOB, "PEAK"))]
    assert report(file)["findings"][0]["bytes"] == bytes_at(file, "LEAK") == 24 * 2 * MIB
    assert bytes_at(file, "PEAK", "--metric", "peak") == 200 * MIB
    assert bytes_at(file, "PEAK", "--metric", "alloc") == 24 * 200 * MIB
    assert report(file)["memory"][0]["peak"]["allocated"] == truth(dumps, "leak")["peak"]
    assert 0 < bytes_at(file, "LEAK", "--from", "0.3", "--to", "0.9") < 24 * 2 * MIB
    printed = gpuprof("report", file).stdout
    assert "with a history of" in printed and "leak.pickle, GPU 0's memory" in printed


def test_training_is_no_leak(dumps):
    assert report(dumps / "healthy.pickle")["duration_us"] > 1e6
    assert findings(dumps / "healthy.pickle") == []


def test_blocks_from_before_the_history_keep_their_lines(dumps):
    assert len(loaded(dumps / "wrapped.pickle")["device_traces"][0]) == 20
    for name in "wrapped", "state":
        assert bytes_at(dumps / f"{name}.pickle", "LEAK") == 24 * 2 * MIB
    assert set(folded(dumps / "plain.pickle")) == {("[unattributed]",)}


def test_why_it_ran_out_of_memory(dumps):
    oom = report(dumps / "oom.pickle")["findings"][0]
    assert (oom["kind"], oom["line"], oom["bytes"]) == ("oom", marked_line(JOB, "TOO LARGE"), 400 * MIB)
    assert f"300.0 MiB from too_large (dump_snapshots.py:{marked_line(JOB, 'HOLDER')})" in oom["text"]
    assert "Fragmentation alone does not explain it" in oom["text"]
    assert "Fragmentation is the cause" in report(dumps / "fragmented.pickle")["findings"][0]["text"]


def test_cpp_frames(dumps):
    (stack,) = [stack for stack in folded(dumps / "native.pickle") if "native" in function_names(stack)]
    assert "aten::empty" in stack and not any("unwind" in frame for frame in stack)
    assert ["<module>", "dump", "native"] in map(function_names, folded(dumps / "native.pickle", "--no-native"))
    assert bytes_at(dumps / "native.pickle", "NATIVE") == 4 * MIB


def test_every_encoding_reads_alike(dumps):
    snapshot = loaded(dumps / "leak.pickle")
    encodings = [pickle.dumps(snapshot, protocol) for protocol in range(2, 6)]
    encodings += [json.dumps(snapshot, **options).encode() for options in ({}, {"indent": 1, "sort_keys": True})]
    expected = report(write(encodings[0]), "--by", "stack", "--metric", "peak")
    assert expected["total"] > 0
    for data in *encodings, gzip.compress(encodings[2]), gzip.compress(encodings[4]):
        assert report(write(data), "--by", "stack", "--metric", "peak") == expected
    # As from torch.cuda.memory_snapshot().
    for data in pickle.dumps(snapshot["segments"]), json.dumps(snapshot["segments"]).encode():
        assert folded(write(data)) == folded(dumps / "leak.pickle")


def test_a_history_that_lacks_something(dumps):
    snapshot = loaded(dumps / "leak.pickle")
    history = snapshot["device_traces"][0]

    def with_history(entries):
        return write({**snapshot, "device_traces": [entries]})

    file = with_history([entry for entry in history if entry["action"] != "free_requested"])
    assert findings(file) == findings(dumps / "leak.pickle")
    file = with_history([entry for entry in history if not entry["action"].startswith("free")])
    assert "skip_actions" in warnings_of(report(file)) and findings(file) == []
    assert folded(file) == folded(dumps / "leak.pickle")
    file = with_history([{key: value for key, value in entry.items() if key != "time_us"} for entry in history])
    assert "has no times" in warnings_of(report(file)) and bytes_at(file, "PEAK", "--metric", "peak") == 200 * MIB


def test_diff_and_exports(dumps):
    for metric in [], ["--metric", "alloc"]:
        changed = json.loads(gpuprof("diff", dumps / "healthy.pickle", dumps / "leak.pickle", "--json", *metric).stdout)
        assert changed["rows"][0]["line"] == marked_line(JOB, "PEAK" if metric else "LEAK")
    for name in "svg", "pprof", "json", "speedscope.json":
        gpuprof("export", dumps / "leak.pickle", "-o", f"out.{name}")
    assert "dump_snapshots.py" in Path("out.svg").read_text()
    for name in "leak", "wrapped", "oom", "plain":
        gpuprof("export", dumps / f"{name}.pickle", "-o", "again.pickle")
        assert folded("again.pickle") == folded(dumps / f"{name}.pickle")


def test_the_page(dumps):
    gpuprof("view", dumps / "wrapped.pickle", "--no-open")
    with browser.opened("wrapped.html") as page:
        lines = browser.wait_for(page, lambda: page.find_elements("css selector", "#memory-lines li"))
        held = {line.text.split()[0].partition(":")[0]: int(line.get_attribute("data-value")) for line in lines}
        assert (held["spike"], held["leak"]) == (200 * MIB, 24 * 2 * MIB)
        total = page.find_element("id", "flame-total").get_attribute("data-value")
        assert int(total) == report(dumps / "wrapped.pickle")["total"]


@pytest.mark.parametrize("protocol", range(2, 6))
def test_nothing_in_a_pickle_is_run(protocol):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    printed = refusal(write(pickle.dumps({"segments": [], "extra": MakesAFolder()}, protocol)))
    assert "needs posix.mkdir" in printed and "runs no code" in printed and not Path("ran").exists()


def segment(blocks, size):
    return {"address": 0, "total_size": size, "blocks": blocks}


def block(frames):
    return {"size": 512, "state": "active_allocated", "frames": frames}


def cycle():
    items = []
    items.append(items)
    return items


BAD_FILES = {
    "lacks the number 'address'": {"segments": [{}]},
    "no list of segments": {"weights": [1.5, b"x", {1}]},
    "a segment is not a dict": {"segments": cycle()},
    "a frame is not a dict": [segment([block(cycle())], 512)],
    "do not add up": [segment([block([])], 1024)],
    "is negative": [segment([], -1)],
    "more than 256 devices": [{**segment([], 0), "device": 1 << 40}],
    "same parts over and over": [segment([block([])] * 10_000, 512 * 10_000)] * 10_000,
    "longer than the limit": b"\x80\x04\x8d" + struct.pack("<Q", 1 << 62),
    "stops being a pickle at byte 8": b"\x80\x02]r\xff\xff\xff\x7f.",
    "stops being a pickle at byte 3": b"\x80\x02e.",
    "times its size": b"\x80\x04" + b"]" * 2_000_000,
    "protocol 6": b"\x80\x06N.",
    "nested too deeply": b'{"segments": [' + b"[" * 100_000,
    "not valid JSON": b'{"segments": [{"address": 0x10}]}',
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused(cause):
    assert cause in refusal(write(BAD_FILES[cause]))


def test_deep_files_are_bounded():
    nested = b"\x80\x04}(\x8c\x08segments]\x8c\x01xN" + b"\x85" * 200_000 + b"u."
    assert report(write(nested))["total"] == 0
    frames = [{"name": "f", "filename": "f.py", "line": 1}] * 100_000
    (stack,) = folded(write([segment([block(frames) for _ in range(1000)], 512_000)]))
    assert len(stack) == 2049 and stack[0] == "[truncated]"


def test_a_cut_file_is_refused(dumps):
    data = (dumps / "leak.pickle").read_bytes()
    for whole in data, gzip.compress(data), json.dumps(pickle.loads(data)).encode():
        for share in 0.1, 0.5, 0.9:
            assert "cut short" in refusal(write(whole[: int(share * len(whole))]))
