"""What the daemon's recorder makes of jobs that go wrong while nobody captures."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import browser
import fakecuda
import interpreters
import pytest
from cgroups import Cgroup
from namespaces import Host
from recorder_support import RecordedHost
from selenium.webdriver import ActionChains
from store_support import AS_OTHER
from support import (
    AS_NOBODY,
    DEBIAN,
    ROOT,
    WORKLOADS,
    Processes,
    children_of,
    gpuprof,
    gpuprof_command,
    marked_line,
    report,
    wait_until,
)
from tls_support import Authority, TlsDaemon

pytestmark = pytest.mark.usefixtures("root")

NIGHT_JOB = WORKLOADS / "recorder/night_job.py"
HOSTILE = "a'; touch pwned; $(touch pwned) \x1b[2J\n<b>"
IDLE_SERVER = """
    import http.server, os
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    print("ready", os.getpid(), flush=True)
    server.serve_forever()
"""
# It runs the line that it is sent.
OBEDIENT = """
    import ctypes, os, sys, threading
    print("ready", os.getpid(), flush=True)
    exec(input())
"""


def start_together(host, python, jobs):
    """Importing PyTorch takes seconds, and ranks wait for each other. `jobs` has each one's flags and variables."""
    started = {
        name: host.processes.start(host.prefix, "env", [f"{k}={v}" for k, v in env.items()], python, NIGHT_JOB, flags)
        for name, (flags, env) in jobs.items()
    }
    for job in started.values():
        job.inner_pid = int(job.stdout.readline().split()[1])
    return started


def end_with(host, line, **options):
    job = host.python(OBEDIENT, **options)
    host.wait_for(job, "<module>")
    print(line, file=job.stdin, flush=True)
    job.wait()
    return job


@pytest.fixture(scope="module")
def night(root):
    """One host on which several jobs have their troubles at once, since each takes up to a minute."""
    processes = Processes()
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpuprof-test-", dir="/tmp")))
        folder.chmod(0o1777)
        cleanup.callback(processes.end_all)
        with contextlib.chdir(folder):
            host = RecordedHost(processes, on_incident=f"cat >> {folder}/told; id -u > {folder}/user")
            rank = {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500, "GLOO_SOCKET_IFNAME": "lo"}
            jobs = start_together(
                host,
                interpreters.find("torch"),
                {
                    "stall": (["--trouble", "stall", "--after", 12], {"SLURM_JOB_ID": 1234}),
                    "slow": (["--trouble", "slow", "--after", 25], {}),
                    "leak": (["--trouble", "leak", "--after", 12], {}),
                    "raise": (["--trouble", "raise"], {"SLURM_JOB_ID": HOSTILE}),
                    "breaks": (["--trouble", "breaks", "--after", 12, "--seconds", 38], {}),
                    **{f"rank {n}": (["--trouble", "hang", "--after", 12], {**rank, "RANK": n}) for n in (0, 1)},
                },
            )
            jobs["idle"] = host.python(IDLE_SERVER)
            with Cgroup("memory", children_of(jobs["leak"].pid)[0]) as cgroup:
                cgroup.limit_memory(320 << 20)

                def of(name):
                    return [one for one in host.incidents() if one["pid"] == jobs[name].inner_pid]

                (warning,) = wait_until(lambda: of("leak"), pause=0.5)
                was_alive = jobs["leak"].poll() is None
                jobs["leak"].wait()
            jobs["breaks"].wait()
            wait_until(lambda: of("slow") and len(of("leak")[0]["alarms"]) > 1, pause=0.5)
            wait_until(lambda: not of("stall")[0]["open"], pause=0.5)
            yield SimpleNamespace(
                host=host, jobs=jobs, folder=folder, incidents=host.incidents(), warning=warning, was_alive=was_alive
            )


def incident_of(night, *names):
    pids = [night.jobs[name].inner_pid for name in names]
    (incident,) = [one for one in night.incidents if one["pid"] in pids]
    return incident


def fetched(night, incident):
    file = Path("incident.gpuprof").absolute()
    night.host.gpuprof("captures", "fetch", incident["id"], "-o", file)
    return file


def line_of(entry):
    return Path(entry["file"]).name, entry["line"]


def marked(mark):
    return NIGHT_JOB.name, marked_line("recorder/night_job.py", mark)


@pytest.mark.parametrize(
    "jobs, trigger, kind, mark",
    [
        (["stall"], "stall", "stall", "STALL"),
        (["rank 0", "rank 1"], "stall", "hang", "HANG"),
        (["slow"], "slowdown", "slowdown", "SLOW"),
        (["raise"], "death", "death", "RAISE"),
    ],
)
def test_one_cause_gives_one_incident_that_names_the_line(night, jobs, trigger, kind, mark):
    incident = incident_of(night, *jobs)
    assert [alarm["trigger"] for alarm in incident["alarms"]] == [trigger]
    for first in incident["findings"][0], report(fetched(night, incident))["findings"][0]:
        assert (first["kind"], line_of(first), first["pid"]) == (kind, marked(mark), night.jobs[jobs[-1]].inner_pid)
        assert first["source"].endswith(mark)
    if trigger != "death":
        change = incident["changes"][0]
        assert line_of(change) == marked(mark) and change["share_before"] < 0.05 < change["share"]


def test_an_incident_has_its_times_and_the_time_around_it(night):
    stall = incident_of(night, "stall")
    assert stall["began_us"] / 1e6 == pytest.approx(float(night.jobs["stall"].stdout.readline().split()[1]), abs=1.5)
    assert stall["ended_us"] - stall["began_us"] == pytest.approx(15e6, abs=1.5e6)
    captured = report(fetched(night, stall))
    assert captured["findings"][0]["time_us"] > 5e6
    assert captured["duration_us"] > captured["findings"][0]["time_us"] + 15e6 + 5e6
    (slower,) = incident_of(night, "slow")["alarms"]
    assert slower["step_us"] / slower["usual_step_us"] == pytest.approx(1.3, abs=0.1)
    assert incident_of(night, "rank 0", "rank 1")["open"]


def test_a_leak_is_told_before_the_kill_which_then_joins_it(night):
    pid = night.jobs["leak"].inner_pid
    (alarm,) = night.warning["alarms"]
    assert night.was_alive and alarm["bytes_per_second"] == pytest.approx(10e6, rel=0.3)
    assert alarm["left_us"] / 1e6 == pytest.approx(alarm["free_bytes"] / alarm["bytes_per_second"], rel=0.3)
    assert re.search(
        rf"process {pid} grows by .* a second.* enough for about \d+ s", night.warning["findings"][0]["text"]
    )
    incident = incident_of(night, "leak")
    assert (incident["id"], [alarm["trigger"] for alarm in incident["alarms"]]) == (
        night.warning["id"],
        ["memory", "death"],
    )
    assert [finding["kind"] for finding in incident["findings"][:2]] == ["leak", "death"]
    assert "killed for lack of memory" in incident["findings"][1]["text"]


def test_start_up_breaks_a_clean_exit_and_an_idle_server_give_none(night):
    assert night.jobs["breaks"].returncode == 0
    healthy = {night.jobs[name].inner_pid for name in ("breaks", "idle")}
    assert not [one for one in night.incidents if one["pid"] in healthy]
    assert len(night.incidents) == 5


def test_each_goes_to_the_log_and_once_to_the_command_with_names_as_text(night):
    def told():
        return [json.loads(line) for line in (night.folder / "told").read_text().splitlines()]

    wait_until(lambda: len(told()) >= len(night.incidents))
    assert sorted(one["id"] for one in told()) == sorted(one["id"] for one in night.incidents)
    assert (night.folder / "user").read_text() == "65534\n"
    assert HOSTILE in [one["job"] for one in told()] and not [*night.folder.glob("pwned"), *Path("/").glob("pwned")]
    log = (night.folder / "gpuprofd.log").read_text()
    assert all(f"incident {one['id']} of uid 0" in log for one in night.incidents)
    listed = night.host.gpuprof("incidents").stdout
    assert "ValueError" in listed and "\x1b" not in log + listed and "\n<b>" not in log + listed


def test_the_recipe_for_last_night(night):
    recipe = (ROOT / "docs/recipes.md").read_text().partition("## It happened last night")[2].partition("\n## ")[0]
    ids = {"3502d5bfba91f72a": incident_of(night, "stall")["id"], "22:00": "1h", "06:00": "1s"}
    printed = []
    for line in "".join(re.findall(r"```sh\n(.*?)```", recipe, re.DOTALL)).splitlines():
        command, *words = [ids.get(word, word) for word in shlex.split(line)[1:]]
        words = [Path(word).absolute() if "." in word else word for word in words]
        run = gpuprof if command in ("report", "export") else night.host.gpuprof
        printed.append(run(command, *words).stdout)
    assert sum("{}:{}".format(*marked("STALL")) in text for text in printed) == 3


def test_the_page_has_a_strip_whose_ranges_lead_to_the_detail(night):
    night.host.gpuprof("capture", "--job-id", 1234, "--last", "1h", "-o", Path("night.html").absolute())
    with browser.opened("night.html") as page:
        browser.wait_for(page, lambda: page.execute_script("return performance.getEntriesByName('drawn').length"))
        assert re.fullmatch(r"median (9\d\.\d|1[01]\d) ms", page.find_element("id", "strip-median").text)

        def shown():
            ends = [float(page.find_element("id", end).get_property("value")) for end in ("from", "to")]
            return ends[1] - ends[0], page.find_element("css selector", "#table tbody tr").text

        (button,) = page.find_elements("css selector", "#alarms button")
        assert button.text.startswith("stall at ")
        button.click()
        seconds, first_row = shown()
        assert seconds == pytest.approx(15, abs=1.5) and "fetch_shard" in first_row
        strip = page.find_element("css selector", "#strip canvas")
        quarter = strip.size["width"] // 4
        ActionChains(page).move_to_element_with_offset(strip, quarter, 0).click_and_hold().move_by_offset(
            quarter // 2, 0
        ).release().perform()
        seconds, first_row = shown()
        assert seconds < 14 and "fetch_shard" not in first_row


def test_how_a_process_died_is_kept_for_its_own_user_and_outlasts_the_daemon(processes, public_gpuprof):
    host = RecordedHost(processes, on_incident="echo no pager; exit 3")
    for harmless in "sys.exit(0)", "os.kill(os.getpid(), 15)":
        end_with(host, harmless)
    crashed = end_with(host, "ctypes.string_at(0)", prefix=AS_NOBODY)
    failed = end_with(host, "os._exit(3)", prefix=AS_OTHER)
    wait_until(lambda: len(host.incidents()) >= 2 and "status 3: no pager" in host.log(), pause=0.3)
    host.end_daemon(signal.SIGKILL)
    host.start_daemon()

    assert len(host.incidents()) == 2
    for job, prefix, words in (crashed, AS_NOBODY, "killed by SIGSEGV"), (failed, AS_OTHER, "exited with status 3"):
        (incident,) = host.incidents(prefix=prefix, binary=public_gpuprof)
        assert incident["pid"] == job.inner_pid and words in incident["findings"][0]["text"]
    host.gpuprof("captures", "delete", incident["id"])
    assert [one["pid"] for one in host.incidents()] == [crashed.inner_pid]
    assert len(list(host.state.glob("captures/*.incident"))) == 1


def test_a_deadlock_without_steps_and_an_error_of_a_gpu(processes):
    # The first pids of the namespace, one of which will be the job's.
    nvml = [*fakecuda.nvml_prefix("xid"), "FAKECUDA_NVML_PIDS=" + ",".join(map(str, range(2, 60)))]
    host = RecordedHost(processes, prefix=nvml)
    on_gpu = host.python(OBEDIENT, LD_PRELOAD=fakecuda.FOLDER / "libcuda.so.1")
    stuck = host.python(OBEDIENT)
    print("lock = threading.Lock(); lock.acquire(); lock.acquire()", file=stuck.stdin, flush=True)
    wait_until(lambda: len(host.incidents()) == 2, pause=0.5)
    assert {one["pid"]: (one["trigger"], one["findings"][0]["kind"]) for one in host.incidents()} == {
        on_gpu.inner_pid: ("gpu_error", "gpu_health"),
        stuck.inner_pid: ("stall", "hang"),
    }


def test_the_hosts_of_one_job_show_one_incident(processes):
    host, authority = Host(processes), Authority()
    extra = '[recorder]\nenabled = true\nprocesses = "python"\n'
    daemons = [TlsDaemon(processes, authority, f"127.0.0.{n}", 1779, extra=extra, prefix=host.prefix) for n in (1, 2)]
    job = processes.ready(
        host.prefix, "env", "SLURM_JOB_ID=42", DEBIAN, "-c", "print('ready', flush=True); exit(input())"
    )
    flags = ["--hosts", "127.0.0.[1-2]", authority.flags()]
    wait_until(lambda: all("records pid" in daemon.log() for daemon in daemons))
    past = gpuprof_command("capture", flags, "--job-id", 42, "--last", "1m", "-o", "job.gpuprof")
    wait_until(lambda: host.run(past, status=None).returncode == 0, pause=0.5)
    print("failed", file=job.stdin, flush=True)
    wait_until(lambda: all("incident" in daemon.log() for daemon in daemons))

    def listed(*more):
        return json.loads(host.run(gpuprof_command("incidents", "--json", flags, more)).stdout)["incidents"]

    (incident,) = listed()
    assert {one["host"] for one in (incident, *incident["others"])} == {"127.0.0.1", "127.0.0.2"}
    assert listed("--job-id", 42) and not listed("--job-id", 43)


def test_without_a_recorder_the_listing_says_so(processes, folder):
    assert "gpuprof watch" in gpuprof("incidents", status=1).stderr
    assert "the recorder is off" in gpuprof("incidents", "--socket", processes.daemon(folder).socket).stderr


@pytest.mark.long
def test_a_command_that_hangs_is_killed_with_its_children(processes):
    host = RecordedHost(processes, on_incident="sleep 1000 & sleep 1000")
    end_with(host, "os._exit(3)")
    wait_until(lambda: "on_incident failed" in host.log(), pause=0.5)
    assert "killed after 20 s" in host.log()
    wait_until(lambda: "1000" not in host.run("ps", "-eo", "args").stdout.replace("ps -eo args", ""))


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "program, phases",
    [
        ("night/trainer.py", {"checkpoint", "evaluation"}),
        ("healthy/lightning_vae.py", {"checkpoint", "evaluation"}),
        ("night/server.py", {"forward"}),
    ],
)
def test_ten_minutes_of_a_healthy_job_give_none(processes, folder, program, phases):
    host = RecordedHost(processes)
    shutil.copy(ROOT / "tests/cases" / program, "job.py")
    with open("job.log", "w") as log:
        job = processes.start(
            host.prefix, "env", "-C", folder, interpreters.find("cases"), "job.py", stdout=log, stderr=log
        )
    time.sleep(600)
    assert job.poll() is None, Path("job.log").read_text()[-3000:]
    os.kill(children_of(job.pid)[0], signal.SIGTERM)
    past = host.past("--all", "--last", "1h")
    assert past["duration_us"] > 580e6
    assert phases <= {row["name"] for row in report(past["file"], "--by", "phase")["rows"]}
    assert host.incidents() == []
