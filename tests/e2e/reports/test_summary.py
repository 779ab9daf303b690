"""The summary fits a screen, and tables put what matters first."""

import itertools
import re

import pytest
from cases.case import RECORDED
from support import DEBIAN, ROOT, capture, children_of, gpuprof, report, wait_asleep
from synthetic import BLOCKED, Capture

MAIN = ("<module>", "/job/main.py", 9, 1)
THREAD = ("run", "/usr/lib/python3.12/threading.py", 900, 890)
WAIT = ("wait", "/usr/lib/python3.12/threading.py", 320, 290)


def at(function, line):
    return function, "/job/main.py", line, line - 1


@pytest.fixture
def pools():
    """A main thread, 30 workers that do the same, and 50 that only wait."""
    job = Capture(0, seconds=2).thread("MainThread", [((MAIN, at("load", 3)), 30), ((MAIN, at("fit", 6)), 10)])
    for number in range(30):
        job.thread(f"worker_{number}", [((THREAD, at("decode", 20)), 10)])
    for number in range(50):
        job.thread(f"idle_{number}", [((THREAD, WAIT), 10)], BLOCKED)
    return job.save("job.gpuprof")


def rows_of(*arguments):
    return re.findall(r"(?m)^ *[\d.]+% +\S+ s +[\d.]+% +\S+ s  (.*)", gpuprof("report", *arguments).stdout)


def test_equal_threads_are_merged(pools):
    summary = gpuprof("report", pools).stdout
    assert '"worker_0" and 29 like it: running' in summary and summary.count("decode (main.py:20)") == 1
    assert "idle_" not in summary
    assert "50 other threads did less" in gpuprof("report", pools, "--verbose").stdout


def test_a_helper_that_never_runs_is_not_merged_with_the_workers(processes):
    source = """
        import subprocess, sys, time
        for program in "print(); import time; time.sleep(999)", *["print()\\nwhile True: pass"] * 2:
            subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE).stdout.readline()
        print("ready", flush=True); time.sleep(999)
    """
    job = processes.python(DEBIAN, source)
    wait_asleep(min(children_of(job.pid)))
    assert '"MainThread" and 1 like it, in 2 processes: running' in gpuprof("report", capture(job.pid)).stdout


def test_idle_threads_lead_no_table_or_flame_graph(pools):
    assert rows_of(pools, "--by", "function")[0] == "decode (main.py:19)"
    assert "Left out: 50 threads" in gpuprof("report", pools, "--by", "line").stdout
    assert rows_of(pools, "--by", "function", "--idle")[0] == "wait (threading.py:290)"
    assert not any("idle_" in row for row in rows_of(pools, "--by", "thread"))
    assert report(pools)["rows"][0]["name"] == "wait"
    assert "wait (" not in gpuprof("export", pools, "-f", "svg").stdout
    assert "wait (" in gpuprof("export", pools, "-f", "svg", "--idle").stdout


def test_a_call_tree_and_the_order_by_total(pools):
    assert rows_of(pools, "--by", "tree", "--thread", "main") == [
        "<module> (main.py:9)",
        " load (main.py:3)",
        " fit (main.py:6)",
    ]
    assert rows_of(pools, "--by", "tree", "--limit", 3) == [
        "decode (main.py:20)",
        "<module> (main.py:9)",
        " load (main.py:3)",
    ]
    assert rows_of(pools, "--sort", "total", "--thread", "main")[0] == "<module> (main.py:1)"
    assert "self" in gpuprof("report", pools, "--sort", "name", status=2).stderr
    assert "no such table" in gpuprof("diff", pools, pools, "--by", "tree", status=2).stderr


def test_the_rows_of_a_real_call_tree_add_up():
    result = report(RECORDED / "trainer-collator.gpuprof", "--by", "tree")
    rows = result["rows"]
    assert sum(row["self"] for row in rows) == pytest.approx(result["total"], abs=len(rows))
    for index, row in enumerate(rows):
        beneath = list(itertools.takewhile(lambda other, depth=row["depth"]: other["depth"] > depth, rows[index + 1 :]))
        callees = [other["total"] for other in beneath if other["depth"] == row["depth"] + 1]
        assert callees == sorted(callees, reverse=True)
        assert row["self"] + sum(callees) == pytest.approx(row["total"], abs=len(callees) + 1)


@pytest.mark.parametrize(
    "case, largest",
    [
        ("trainer-collator", "data"),
        ("trainer-checkpoint", "checkpoint"),
        ("lightning-evaluation", "evaluation"),
        ("accelerate-checkpoint", "checkpoint"),
        ("remedy-evaluation", "evaluation"),
        ("healthy-long-steps", "backward"),
    ],
)
def test_phases(case, largest):
    result = report(RECORDED / f"{case}.gpuprof", "--by", "phase")
    names = [row["name"] for row in result["rows"]]
    assert names[0] == largest and {"forward", "backward"} <= set(names)
    assert result["total"] == report(RECORDED / f"{case}.gpuprof", "--thread", "main")["total"]


def test_own_moves_the_line_of_a_finding():
    file = RECORDED / "installed-package.gpuprof"
    assert "(acme_train/data.py:" in report(file)["findings"][0]["text"]
    assert "/numpy/" in report(file, "--own", "numpy")["findings"][0]["file"]
    assert "--own acme is ignored" in gpuprof("report", file, "--own", "acme").stderr


def test_many_jobs_with_many_findings_fit_a_screen():
    files = [*sorted(RECORDED.glob("remedy-*")), *(ROOT / "tests/fixtures/findings").iterdir()]
    summary = gpuprof("report", files).stdout
    assert len(summary.splitlines()) <= 40 < len(gpuprof("report", files, "--verbose").stdout.splitlines())
    assert "more findings; see" in summary and "Quality:" in summary
