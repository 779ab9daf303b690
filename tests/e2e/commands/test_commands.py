"""Flags, outputs and exit statuses."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import (
    AS_NOBODY,
    DEBIAN,
    FORMAT_1_CAPTURE,
    GPUPROF,
    MISSING_PID,
    ROOT,
    SPINNER,
    WORKLOADS,
    capture,
    dump,
    folded,
    function_names,
    gpuprof,
    gpuprof_command,
    report,
    run,
    wait_asleep,
)

COMMANDS = re.findall(r"^  ([a-z][a-z-]+)", run(GPUPROF, "--help").stdout.partition("\nExample")[0], re.MULTILINE)
assert "capture" in COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_manual_has_every_flag(command):
    text = run(GPUPROF, command, "--help").stdout
    assert f"Example:\n  gpuprof {command}" in text
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert [flag for flag in set(re.findall(r"--[a-z][a-z-]+", text)) if flag not in manual] == []


@pytest.mark.parametrize(
    "arguments",
    [
        "frobnicate",
        "capture",
        "capture -p x",
        f"capture -p {MISSING_PID} --all",
        f"capture -p {MISSING_PID} 2",
        f"capture -p {MISSING_PID} -d 0",
        f"capture -p {MISSING_PID} -d soon",
        f"capture -p {MISSING_PID} -r 0",
        f"capture -p {MISSING_PID} --max-pause 101",
        "run",
        "run --typo -- true",
        "report",
        "report x --by colour",
        "report x --metric weight",
        "report x --from 2 --to 1",
        "export x",
        "export x -f png",
    ],
)
def test_wrong_usage(arguments):
    result = run(GPUPROF, arguments.split(), status=2)
    assert result.stdout == "" and re.fullmatch("gpuprof: .+\n  fix: .+\n", result.stderr)


def test_the_json_report_has_the_promised_keys():
    for grouping in ("function", "line", "op", "stack", "thread", "rank"):
        result = report(FORMAT_1_CAPTURE, "--by", grouping, "--metric", "samples")
        assert {"rows", "gpus", "findings", "quality"} <= result.keys()
        assert {"samples", "late", "unsettled", "truncated", "dropped_events", "longest_pause_us"} <= result[
            "quality"
        ].keys()
        assert all({"name", "file", "line", "self", "total"} <= row.keys() for row in result["rows"])
        assert sum(row["self"] for row in result["rows"]) == result["quality"]["samples"] > 0
        assert "Quality: " in gpuprof("report", FORMAT_1_CAPTURE, "--by", grouping).stdout


def test_time_ranges_divide_the_samples():
    def count(*flags):
        return sum(folded(FORMAT_1_CAPTURE, "--metric", "samples", *flags).values())

    parts = [count("--to", "300ms"), count("--from", "300ms", "--to", 0.7), count("--from", 0.7)]
    assert min(parts) > 0 and sum(parts) == count()
    assert "past the end" in gpuprof("report", FORMAT_1_CAPTURE, "--from", "1h", status=1).stderr


def test_thread_filters():
    rows = {row["name"]: row for row in report(FORMAT_1_CAPTURE, "--by", "thread")["rows"]}
    for pattern in ("checksum", "check*", rows["checksum"]["tid"]):
        assert [row["name"] for row in report(FORMAT_1_CAPTURE, "--by", "thread", "--thread", pattern)["rows"]] == [
            "checksum"
        ]
    assert "MainThread, checksum" in gpuprof("report", FORMAT_1_CAPTURE, "--thread", "nobody", status=1).stderr
    assert "no ranks" in gpuprof("report", FORMAT_1_CAPTURE, "--rank", 1, status=1).stderr


def test_several_captures_add_up(processes):
    other = capture(processes.python(DEBIAN, SPINNER).pid)
    Path("joined.gpuprof").write_bytes(FORMAT_1_CAPTURE.read_bytes() + other.read_bytes())
    expected = sum(report(file)["quality"]["samples"] for file in (FORMAT_1_CAPTURE, other))
    assert (
        report(FORMAT_1_CAPTURE, other)["quality"]["samples"]
        == report("joined.gpuprof")["quality"]["samples"]
        == expected
    )


def test_py_spy_command_lines_work(processes):
    target = processes.python(DEBIAN, SPINNER)
    gpuprof(
        "record", "-p", target.pid, "-d", 0.3, "--nonblocking", "-s", "-g", "-t", "-i", "-f", "raw", "-o", "out.txt"
    )
    stack = Path("out.txt").read_text().rpartition(" ")[0].split(";")
    assert function_names(stack) == [f"[process {target.pid}]", f"[thread {target.pid} MainThread]", "<module>", "spin"]
    assert report("out.txt.gpuprof")["quality"]["longest_pause_us"] == 0

    gpuprof("record", "-f", "flamegraph", "-F", "-o", "out.svg", "--", DEBIAN, "-c", "import time; time.sleep(0.3)")
    titles = [title.text for title in ElementTree.parse("out.svg").iterfind(".//{*}title")]
    assert any(title.startswith("<module> (<string>): ") for title in titles)


def test_py_spy_habits_work(processes):
    assert run(GPUPROF, "-V").stdout == run(GPUPROF, "--version").stdout != ""
    target = processes.python(DEBIAN, SPINNER)
    assert "spin (script0.py:" in gpuprof("dump", "-p", target.pid).stdout
    assert f"spin ({Path('script0.py').absolute()}:" in gpuprof("dump", "-p", target.pid, "--full-filenames").stdout

    said = gpuprof("record", "-p", target.pid, "-d", 0.2, "-f", "flamegraph").stderr
    (graph,) = Path().glob(f"{target.pid}-*.svg")
    assert f"Saved {graph}\n" in said and report(f"{graph}.gpuprof")["quality"]["samples"] > 0
    assert any(title.text.startswith("spin (") for title in ElementTree.parse(graph).iterfind(".//{*}title"))


def test_hostile_names_stay_text(processes):
    target = processes.python(
        DEBIAN,
        r"""
        import threading, time
        name = "a;b\n\x1b[2J</svg>\udcff\uffff"
        def nap(): print("ready", flush=True); time.sleep(1000)
        nap.__code__ = nap.__code__.replace(co_name=name, co_qualname=name, co_filename=name)
        threading.current_thread().name = name
        nap()
        """,
    )
    wait_asleep(target.pid)
    file = capture(target.pid)
    for command in (
        ["report", file],
        ["report", file, "--by", "stack"],
        ["report", file, "-j"],
        ["dump", "-p", target.pid],
    ):
        assert "\x1b" not in gpuprof(*command).stdout
    (stack,) = folded(file, "--no-native")
    assert function_names(stack) == ["<module>", "a,b\\x0a\\x1b[2J</svg>\ufffd\uffff"]
    assert ElementTree.fromstring(gpuprof("export", file, "-f", "svg").stdout).tag.endswith("svg")


def test_dump_merges_equal_stacks(processes):
    target = processes.ready(DEBIAN, WORKLOADS / "deep_threads.py", "--idle-threads", 5, "--seconds", 100)
    assert [len(stack["threads"]) for stack in dump(target.pid)["stacks"]] == [1, 5]
    assert gpuprof("dump", "-p", target.pid).stdout.count("descend (deep_threads.py:21), 61 times") == 2


def test_defaults_and_a_delay(processes):
    target = processes.python(
        DEBIAN, "import time\ndef early(): time.sleep(0.3)\nprint('ready', flush=True); early(); time.sleep(1000)"
    )
    said = gpuprof("capture", "-p", target.pid, "--delay", 0.6)
    (file,) = Path().glob(f"{target.pid}-*.gpuprof")
    assert said.stderr == f"Saved {file}\n" and " s at 100 Hz" in said.stdout
    assert report(file)["duration_us"] >= 5e6 and "early (" not in said.stdout


def test_a_terminal_gets_a_progress_bar(processes):
    target = processes.python(DEBIAN, SPINNER)
    ours, theirs = pty.openpty()
    subprocess.run(
        gpuprof_command("capture", "-p", target.pid, "-d", 1), stderr=theirs, stdout=subprocess.DEVNULL, check=True
    )
    assert re.search(rb"\rSampling \[#+ +\] 0\.\d of 1\.0 s.*\r\x1b\[KSaved", os.read(ours, 1 << 16), re.S)


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(
        [GPUPROF, "export", FORMAT_1_CAPTURE, "-f", "folded"], stdout=writer, stderr=subprocess.PIPE
    )
    assert (result.returncode, result.stderr) == (0, b"")


def test_export_guards_its_input_and_reports_a_full_disk():
    Path("own.gpuprof").write_bytes(FORMAT_1_CAPTURE.read_bytes())
    gpuprof("export", "own.gpuprof", "-f", "folded", "-o", "./own.gpuprof", status=2)
    assert Path("own.gpuprof").read_bytes() == FORMAT_1_CAPTURE.read_bytes()
    assert "No space left" in gpuprof("export", FORMAT_1_CAPTURE, "-f", "folded", "-o", "/dev/full", status=1).stderr


@pytest.mark.parametrize(
    ("source", "status"), [("pass", 0), ("exit(7)", 7), ("import os; os.kill(os.getpid(), 9)", 128 + signal.SIGKILL)]
)
def test_run_passes_on_the_status(source, status):
    gpuprof(
        "run", "-r", 100_000, "--max-pause", 100, "--", DEBIAN, "-c", f"sum(range(5_000_000)); {source}", status=status
    )


def test_run_needs_no_privileges(public_gpuprof):
    command = gpuprof_command(
        "run", "-o", "own.gpuprof", "--", DEBIAN, "-c", "sum(range(50_000_000))", binary=public_gpuprof
    )
    run(AS_NOBODY, command)
    assert report("own.gpuprof", "--by", "line")["rows"][0]["file"] == "<string>"
    assert report("own.gpuprof")["quality"]["pauses"] > 0


def test_run_of_what_is_missing_or_not_python():
    assert "cannot run nonesuch" in gpuprof("run", "-o", "out.gpuprof", "--", "nonesuch", status=127).stderr
    assert not Path("out.gpuprof").exists()
    assert "no Python process was seen" in gpuprof("run", "--", "true").stderr


def test_run_changes_nothing_for_its_command_but_the_agents_variables():
    others = "grep -vE '^(LD_PRELOAD|GPUPROF_CAPTURE_UNTIL|(CUDA|NVTX)_INJECTION64_PATH)='"
    script = f"""cat; grep -E 'Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd; env | {others} | sort | cksum; echo "$0" "$@" """
    command = ["sh", "-c", script, "-d", "--", "a b", "", "[x,y]"]
    alone = run(command, input="typed\n").stdout
    assert gpuprof("run", "--", command, input="typed\n").stdout.startswith(alone)
    assert gpuprof("run", command, input="typed\n").stdout.startswith(alone)


def test_run_outlasts_its_window_and_forwards_termination(processes):
    # In one long blocking call, CPython could miss a signal that came just before it.
    source = (
        "import signal, time; signal.signal(15, lambda *_: exit(9)); time.sleep(0.6); print('ready', flush=True)\n"
        "while True: time.sleep(0.1)"
    )
    runner = processes.ready(gpuprof_command("run", "-d", 0.2, "-o", "out.gpuprof", "--", DEBIAN, "-c", source))
    runner.terminate()
    assert runner.wait() == 9
    assert report("out.gpuprof")["warnings"] == []


def test_the_summary_looks_inside_a_line_that_has_all_the_time(processes):
    target = processes.python(DEBIAN, "import threading; print('ready', flush=True); threading.Event().wait()")
    wait_asleep(target.pid)
    summary = gpuprof("report", capture(target.pid, seconds=0.1)).stdout
    assert re.search(
        r"lines +100.0% +<module> \(script0.py:1\)  \| import .*\n +libraries +100.0% +Condition.wait \(", summary
    )
