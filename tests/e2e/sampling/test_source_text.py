"""Lines of source in a capture: the right ones, or none."""

import os
import textwrap
import time
from pathlib import Path

import pytest
from chunks import chunks, encoded_chunks
from interpreters import find
from store_support import Daemon
from support import AS_NOBODY, DEBIAN, capture, children_of, gpuprof, report, wait_until

# Its one finding is of the line that collects.
COLLECTOR = """import gc
def collect():
    while True: gc.collect()  # {}
print("ready", flush=True)
collect()
"""
# For each argument, a thread sleeps at line 2 of a file of that name.
CLAIMANT = """
    import sys, threading, time
    for path in sys.argv[1:]:
        threading.Thread(target=exec, args=(compile("\\ntime.sleep(1000)", path, "exec"), globals())).start()
    time.sleep(0.1); print("ready", flush=True)
"""


def stored(file):
    """By pid and file name, the lines that the capture holds."""
    pids, digests, texts = {}, {}, {}
    for chunk in chunks(file):
        pids |= {process.id: process.pid for process in chunk.processes}
        for source in chunk.sources:
            digests |= {(pids[process], source.path): source.digest for process in source.processes}
            texts.setdefault((source.path, source.digest), {}).update(zip(source.line, source.text, strict=True))
    return {(pid, Path(path).name): texts[path, digest] for (pid, path), digest in digests.items()}


def brief(pid, *flags):
    return capture(pid, "--no-native", *flags, seconds=0.1)


def collector(path, remark):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(COLLECTOR.format(remark))
    return Path(path).absolute()


def as_rank(rank):
    return os.environ | {"RANK": str(rank), "WORLD_SIZE": "2"}


def quotes(file, *flags):
    return [finding["source"] for finding in report(file, *flags)["findings"]]


def let_the_clock_tick():
    """Times of files and processes are kept to a hundredth of a second."""
    time.sleep(0.05)


def test_a_finding_quotes_its_line_when_the_file_is_gone(processes):
    script = collector("job.py", "é")
    file = capture(processes.ready(DEBIAN, script).pid, "--no-native")
    script.unlink()
    assert quotes(file) == ["while True: gc.collect()  # é"]


def test_only_the_lines_near_frames_are_stored(processes):
    lines = [f"# {number}" for number in range(1, 100)]
    lines[49] = "import time; print('ready', flush=True); time.sleep(1000)"
    Path("job.py").write_text("\n".join(lines))
    pid = processes.ready(DEBIAN, "job.py").pid
    assert stored(brief(pid))[pid, "job.py"] == {number: lines[number - 1] for number in range(47, 54)}


@pytest.mark.parametrize("over_rpc", [False, True])
def test_no_source_stores_none(processes, over_rpc):
    flags = ["--socket", Daemon(processes).socket] if over_rpc else []
    pid = processes.ready(DEBIAN, collector("job.py", "secret")).pid
    assert "secret" in stored(brief(pid, *flags))[pid, "job.py"][3]
    assert stored(brief(pid, "--no-source", *flags)) == {}


def test_a_command_that_has_ended_is_still_quoted():
    Path("job.py").write_text("import time\ntime.sleep(0.2)\n")
    command = ["--no-agent", "--no-native", "-o", "run.gpuprof", "--", DEBIAN, "job.py"]
    gpuprof("run", command)
    assert {1: "import time", 2: "time.sleep(0.2)"} in stored("run.gpuprof").values()
    gpuprof("run", "--no-source", command)
    assert stored("run.gpuprof") == {}


def test_lines_are_numbered_as_python_numbers_them(processes, python):
    body = "import time\n\n\fdef nap():\n    # a\fb\x0b\x1c\n    time.sleep(1000)  # é\n"
    files = {
        "crlf": body.replace("\n", "\r\n").encode(),
        "cr": body.replace("\n", "\r").encode(),
        "bom": body.encode("utf-8-sig"),
        "latin": f"#!python\n# -*- coding: latin-1 -*-\n{body}".encode("latin-1"),
        "unended": body.rstrip().encode(),
    }
    for name, data in files.items():
        Path(f"{name}.py").write_bytes(data)
    source = f"""
        import threading, time
        for name in {list(files)}: threading.Thread(target=__import__(name).nap).start()
        time.sleep(0.1); print("ready", flush=True)
    """
    pid = processes.python(python, source).pid
    file = brief(pid)
    rows = report(file, "--by", "line")["rows"]
    lines = {Path(row["file"]).stem: row["line"] for row in rows if row["name"] == "nap"}
    for name in files:
        assert stored(file)[pid, f"{name}.py"][lines[name]] == "    time.sleep(1000)  # é"


def test_what_is_no_source_costs_only_its_quote(processes, folder):
    os.mkfifo("fifo")
    Path("huge").write_text("# x\n" * 2_000_000)
    Path("binary").write_bytes(b"\x7fELF\n\0\0\n")
    Path("long").write_text("\n" + "é" * 100_000)
    Path("plain").write_text("one\ntwo\n")
    bad = ["fifo", "huge", "binary", "missing", "/dev/zero", "/proc/self/environ", "/sys/kernel/uevent_seqnum", "/usr"]
    pid = processes.python(DEBIAN, CLAIMANT, [folder / name for name in [*bad, "long", "plain"]]).pid
    found = stored(brief(pid))
    assert [found[pid, Path(name).name] for name in bad] == [{}] * len(bad)
    assert found[pid, "long"][2] == "é" * 120 + "..."
    assert found[pid, "plain"] == {1: "one", 2: "two"}


def test_each_process_gets_the_text_that_it_started_with(processes):
    old = processes.ready(DEBIAN, collector("job.py", "old"), env=as_rank(0)).pid
    before = capture(old, "--no-native").rename("before.gpuprof")
    let_the_clock_tick()
    # The same length and time of modification, as after `cp -p`.
    status = os.stat("job.py")
    os.utime(collector("job.py", "new"), ns=(status.st_atime_ns, status.st_mtime_ns))
    new = processes.ready(DEBIAN, "job.py", env=as_rank(1)).pid
    file = capture(f"{old},{new}", "--no-native")
    assert quotes(file, "--rank", 0) == [""]
    assert quotes(file, "--rank", 1) == ["while True: gc.collect()  # new"]
    Path("joined.gpuprof").write_bytes(before.read_bytes() + capture(new, "--no-native").read_bytes())
    for rank, remark in enumerate(["old", "new"]):
        assert quotes("joined.gpuprof", "--rank", rank) == [f"while True: gc.collect()  # {remark}"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_forked_child_has_code_as_old_as_its_parents(processes, is_edited):
    source = "import os, time\nprint('ready', flush=True); input()\nos.fork()\ntime.sleep(1000)\n"
    parent = processes.python(DEBIAN, source)
    let_the_clock_tick()
    if is_edited:
        Path("script0.py").write_text(source.replace("1000", "2000"))
    let_the_clock_tick()
    print(file=parent.stdin, flush=True)
    (child,) = wait_until(lambda: children_of(parent.pid))
    assert stored(brief(child))[child, "script0.py"].get(4) == (None if is_edited else "time.sleep(1000)")


@pytest.mark.parametrize("by_link", [False, True])
def test_an_older_release_put_in_its_place_is_not_quoted(processes, by_link):
    collector("a/job.py", "running")
    # Without a link, only the function's line shows that the text is another.
    collector("b/job.py", "other").write_text("\n" * (not by_link) + COLLECTOR.format("other"))
    os.symlink("a", "current") if by_link else os.rename("a", "current")
    pid = processes.ready(DEBIAN, "current/job.py").pid
    assert "running" in stored(brief(pid))[pid, "job.py"][3]
    os.rename("current", "previous")
    os.symlink("b", "current") if by_link else os.rename("b", "current")
    assert stored(brief(pid))[pid, "job.py"] == {}


@pytest.mark.parametrize(
    ("shell_was_in", "goes_to", "is_quoted"),
    [("a", "a", True), ("a", "empty", True), ("a", "b", False), ("empty", "b", False), ("b", "a", False)],
)
def test_a_relative_path_after_a_change_of_directory(processes, folder, shell_was_in, goes_to, is_quoted):
    Path("empty").mkdir()
    for name in "ab":
        collector(f"{name}/job.py", name).write_text(f"import os; os.chdir('../{goes_to}'); {COLLECTOR.format(name)}")
    environment = os.environ | {"PWD": str(folder / shell_was_in)}
    pid = processes.ready(find("pyenv-3.8"), "job.py", cwd="a", env=environment).pid
    assert stored(brief(pid))[pid, "job.py"].get(3) == ("    while True: gc.collect()  # a" if is_quoted else None)


def test_a_file_is_read_with_the_rights_of_the_target(processes, folder, root):
    for name, mode in ("public", 0o644), ("private", 0o640):
        Path(name).write_text(f"\n{name}\n")
        Path(name).chmod(mode)
    paths = [folder / "public", folder / "private"]
    owner = processes.python(DEBIAN, CLAIMANT, paths).pid
    other = processes.python([*AS_NOBODY, DEBIAN], CLAIMANT, paths).pid
    found = stored(brief(f"{owner},{other}", "--socket", Daemon(processes).socket))
    assert found[owner, "private"][2] == "private"
    assert found[other, "public"][2] == "public"
    assert found[other, "private"] == {}


def test_a_container_has_its_own_text_at_a_path(processes, root):
    script = collector("job.py", "outside")
    inside = f"mount --bind {collector('other.py', 'inside')} {script} && exec {DEBIAN} {script}"
    first = processes.ready(DEBIAN, script, env=as_rank(0)).pid
    second = processes.ready("unshare", "-m", "sh", "-c", inside, env=as_rank(1)).pid
    file = capture(f"{first},{second}", "--no-native")
    for rank, remark in enumerate(["outside", "inside"]):
        assert quotes(file, "--rank", rank) == [f"while True: gc.collect()  # {remark}"]


def test_a_file_system_that_hangs_costs_only_its_own_quotes(processes, folder, root):
    Path("hung").mkdir()
    Path("plain").write_text("one\ntwo\n")
    never_answers = """
        import ctypes, os
        options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
        assert ctypes.CDLL(None).mount(b"none", b"hung", b"fuse", 0, options.encode()) == 0
    """
    source = textwrap.dedent(never_answers) + textwrap.dedent(CLAIMANT)
    paths = [folder / "hung/a", folder / "plain", folder / "hung/b"]
    pid = processes.python(["unshare", "-m", DEBIAN], source, paths).pid
    found = stored(brief(pid))
    assert found[pid, "a"] == found[pid, "b"] == {}
    assert found[pid, "plain"][2] == "two"


@pytest.mark.long
def test_a_quote_survives_the_loss_of_all_before_a_reset(processes):
    pid = processes.ready(DEBIAN, collector("job.py", "kept")).pid
    file = capture(pid, "--no-native", seconds=5.5)
    reset = max(index for index, chunk in enumerate(chunks(file)) if chunk.reset)
    assert reset > 0
    Path("tail.gpuprof").write_bytes(file.read_bytes()[:12] + b"".join(list(encoded_chunks(file))[reset:]))
    assert quotes("tail.gpuprof") == ["while True: gc.collect()  # kept"]
