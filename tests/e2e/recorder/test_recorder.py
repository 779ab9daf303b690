"""The daemon's recorder, and the past as a capture."""

import json
import os
import signal
import time
from pathlib import Path

import fakecuda
import pytest
from chunks import chunks
from namespaces import Host
from recorder_support import RecordedHost, functions_in
from store_support import AS_OTHER, RANDOM_STACK
from support import AS_NOBODY, DEBIAN, MISSING_PID, WORKLOADS, gpuprof, gpuprof_command, report, wait_until
from tls_support import Authority, TlsDaemon

pytestmark = pytest.mark.usefixtures("root")

FAKETIME = "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1"

# It waits in a function of each name that it is sent.
OBEDIENT = """
    import os, sys
    print("ready", os.getpid(), flush=True)
    name = "first"
    while name:
        exec(f"def {name}(): return sys.stdin.readline().strip()")
        name = globals()[name]()
"""
GROWING = (
    RANDOM_STACK
    + '    print("ready", os.getpid(), flush=True)\n    while True: call_under_random_names(lambda: time.sleep(0.5))'
)


def move(host, job, function):
    print(function, file=job.stdin, flush=True)
    return host.wait_for(job, function)


def test_the_past_is_a_capture_also_after_a_death_and_a_restart(processes):
    host = RecordedHost(processes)
    job = host.python(OBEDIENT)
    host.wait_for(job, "first")
    between = time.time()
    time.sleep(0.5)
    move(host, job, "second")
    after = time.time()
    time.sleep(1.5)
    job.communicate("\n")
    wait_until(lambda: "has ended" in host.log())
    host.end_daemon()
    host.configure(enabled=False)
    host.start_daemon()

    pid = ["-p", job.inner_pid]
    whole = host.past(pid, "--last", "10m")
    assert {"first", "second"} <= functions_in(whole) and whole["quality"]["native_rooted"] > 0
    assert [w["text"] for w in whole["warnings"] if "exited" not in w["text"]] == []
    before, later = host.past(pid, "--since", "1h", "--until", between), host.past(pid, "--since", after)
    assert {"first", "second"} & functions_in(before) == {"first"}
    assert {"first", "second"} & functions_in(later) == {"second"}
    assert "second" in gpuprof("diff", before["file"], later["file"]).stdout
    quoted = [text for chunk in chunks(later["file"]) for source in chunk.sources for text in source.text]
    assert any("name = globals()[name]()" in text for text in quoted)
    assert host.past(pid, "--since", "2h", "--until", "1h") is None


def test_a_window_has_the_length_that_was_asked_for(processes):
    host = RecordedHost(processes, keep="16s")
    job = host.python(OBEDIENT)
    wait_until(lambda: host.wait_for(job, "first")["duration_us"] > 6_000_000, pause=1)
    past = host.past("-p", job.inner_pid, "--since", "5.5s", "--until", "2.2s")
    assert past["duration_us"] == pytest.approx(3_300_000, abs=1000) and past["warnings"] == []
    assert past["total"] + past["quality"]["unsampled_us"] == pytest.approx(past["duration_us"], abs=10)
    assert sum(chunk.reset for chunk in chunks(past["file"])) > 1


def test_jobs_are_chosen_by_pid_parent_and_id(processes):
    host = RecordedHost(processes)
    parent = host.python(
        """
        import os, subprocess, sys, time
        child = subprocess.Popen([sys.executable, "-c", "def nap(): import time; time.sleep(1000)\\nnap()"],
                                 env={"SLURM_JOB_ID": "8"})
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1000)"], env={"GPUPROF_RECORDER": "0"})
        print("ready", os.getpid(), flush=True); print(child.pid, flush=True); time.sleep(1000)
        """,
        SLURM_JOB_ID=7,
        SLURM_STEP_ID=0,
    )
    child = int(parent.stdout.readline())
    Path("obedient.py").write_text("if True:" + OBEDIENT)
    shell = host.start("sh", "-c", f"echo ready $$; {DEBIAN} obedient.py; true")
    other = int(shell.stdout.readline().split()[1])
    host.python("    import os; os.environ['GPUPROF_RECORDER'] = '0'" + OBEDIENT)
    host.wait_for(parent, "nap")
    host.wait_for(shell, "first")

    def pids(*flags):
        return {process["pid"] for process in host.past(*flags, "--last", "1m")["processes"]}

    assert pids("-p", parent.inner_pid) == {parent.inner_pid, child}
    assert pids("-p", parent.inner_pid, "--no-subprocesses") == {parent.inner_pid}
    assert pids("-p", child) == pids("--job-id", 8) == {child}
    assert pids("--job-id", "7.0") == {parent.inner_pid, child}
    assert pids("-p", shell.inner_pid) == pids("--job-id", 0) == {other}
    time.sleep(2)
    assert pids("--all") == {parent.inner_pid, child, other}
    assert host.past("--job-id", 9, "--last", "1m") is None
    said = host.gpuprof("capture", "-p", f"{child},9999", "--last", "1m", "-o", "some.gpuprof", status=3).stderr
    assert "nothing of process 9999" in said


def test_by_default_only_jobs_with_cuda_are_recorded(processes):
    host = RecordedHost(processes)
    host.configure(enabled=True)
    os.kill(host.daemon_pid, signal.SIGHUP)
    wait_until(lambda: "reloaded" in host.log())
    plain = host.python(OBEDIENT)
    late = host.python(
        f"""
        import ctypes, os, time
        print("ready", os.getpid(), flush=True); time.sleep(3)
        ctypes.CDLL("{fakecuda.FOLDER / "libcuda.so.1"}")
        def on_gpu(): time.sleep(1000)
        on_gpu()
        """
    )
    host.wait_for(late, "on_gpu")
    assert host.past("-p", plain.inner_pid, "--last", "1m") is None
    assert "gpuprof_agent" not in host.run("cat", f"/proc/{late.inner_pid}/maps").stdout


def test_users_see_only_their_own_past(processes, public_gpuprof):
    host = RecordedHost(processes)
    theirs = host.python(OBEDIENT, prefix=AS_OTHER)
    # A child that becomes another user is that user's.
    parent = host.python(
        f"""
        import os, subprocess, time
        def of_root(): subprocess.run([*{AS_NOBODY}, "{DEBIAN}", "-c", "def own(): input()\\nown()"])
        print("ready", os.getpid(), flush=True); of_root()
        """
    )
    move(host, theirs, "secret")
    host.wait_for(parent, "own")
    as_nobody = {"prefix": AS_NOBODY, "binary": public_gpuprof}
    assert host.past("-p", theirs.inner_pid, "--last", "1m", **as_nobody) is None
    for target in ["--all"], ["-p", parent.inner_pid]:
        past = host.past(target, "--last", "1m", **as_nobody)
        assert [process["uid"] for process in past["processes"]] == [65534]
        texts = {text for chunk in chunks(past["file"]) for text in chunk.strings}
        assert b"own" in texts and not texts & {b"secret", b"of_root"}


@pytest.mark.alone
def test_a_killed_daemon_loses_two_seconds_at_most(processes):
    host = RecordedHost(processes)
    job = host.python(OBEDIENT)
    host.wait_for(job, "first")
    time.sleep(1.7)
    killed = time.monotonic()
    host.end_daemon(signal.SIGKILL)
    host.start_daemon()
    past = move(host, job, "second")
    earlier = [chunk for chunk in chunks(past["file"]) if chunk.begin_ns < killed * 1e9]
    assert killed - max(chunk.end_ns for chunk in earlier) / 1e9 <= 2
    assert {"first", "second"} <= functions_in(past) and past["warnings"] == []


def test_a_reused_pid_is_another_process(processes):
    host = RecordedHost(processes)
    old = host.python(OBEDIENT)
    move(host, old, "former")
    old.communicate("\n")
    ended = time.time()
    # The pid is chosen for its child, which no thread of the daemon can then come before.
    new = host.python(
        f"""
        import ctypes, os, struct, sys
        pid = ctypes.c_int({old.inner_pid})
        arguments = struct.pack("11Q", 0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(pid), 1, 0)
        if ctypes.PyDLL(None).syscall(435, arguments, len(arguments)) == 0:
            os.execve(sys.executable, [sys.executable, "-c", {"if True:" + OBEDIENT!r}], {{}})
        os.wait()
        """,
        GPUPROF_RECORDER=0,
    )
    assert new.inner_pid == old.inner_pid
    assert "former" not in functions_in(move(host, new, "latter"))
    earlier = functions_in(host.past("-p", old.inner_pid, "--since", "1h", "--until", ended))
    assert "former" in earlier and "latter" not in earlier


def test_a_wall_clock_that_jumps_changes_nothing(processes):
    Path("clock").write_text("+0")
    fake = [f"LD_PRELOAD={FAKETIME}", f"FAKETIME_TIMESTAMP_FILE={Path('clock').absolute()}"]
    host = RecordedHost(processes, ["env", *fake, "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"])
    job = host.python(OBEDIENT)
    host.wait_for(job, "first")
    for shift, function in ("+30d", "ahead"), ("-30d", "behind"):
        Path("clock").write_text(shift)
        move(host, job, function)
    past = host.past("-p", job.inner_pid, "--last", "2m")
    assert {"first", "ahead", "behind"} <= functions_in(past) and past["duration_us"] < 120_000_000


def test_a_full_disk_costs_only_its_own_time(processes):
    host = RecordedHost(processes, mount="size=1m")
    job = host.python(OBEDIENT)
    host.wait_for(job, "first")
    host.run("sh", "-c", f"cat /dev/zero > {host.state}/filler", status=1)
    print("f" + os.urandom(8000).hex(), file=job.stdin, flush=True)
    wait_until(lambda: "loses its samples" in host.log())
    host.run("rm", host.state / "filler")
    assert move(host, job, "afterwards")["warnings"] == []
    assert host.log().count("loses its samples") == 1 and "is written again" in host.log()


def test_the_quota_holds_and_takes_from_whoever_has_most(processes):
    host = RecordedHost(processes, quota="256 KiB")
    modest = host.python(OBEDIENT, prefix=AS_NOBODY)
    host.wait_for(modest, "first")
    modest.communicate("\n")
    greedy = host.python(GROWING, prefix=AS_OTHER)
    seen = set()

    def has_gone_round():
        assert host.disk_bytes() <= (256 << 10) + host.rings.stat().st_size + 4096
        seen.update(os.listdir(host.rings))
        return len(seen) > 2 * len(os.listdir(host.rings))

    wait_until(has_gone_round, pause=0.2)
    assert host.past("-p", modest.inner_pid, "--last", "1h") and host.past("-p", greedy.inner_pid, "--last", "5s")


def test_the_past_expires(processes):
    host = RecordedHost(processes, keep="4s")
    job = host.python(OBEDIENT)
    host.wait_for(job, "first")
    job.communicate("\n")
    wait_until(lambda: not os.listdir(host.rings), pause=0.2)


def test_a_thousand_short_lived_processes_disturb_nothing(processes):
    host = RecordedHost(processes)
    job = host.python(OBEDIENT)
    host.wait_for(job, "first")
    descriptors = len(os.listdir(f"/proc/{host.daemon_pid}/fd"))
    host.run(AS_OTHER, "sh", "-c", f"for i in $(seq 1000); do {DEBIAN} -S -c 0; done")
    assert [process["pid"] for process in move(host, job, "afterwards")["processes"]] == [job.inner_pid]
    wait_until(lambda: len(os.listdir(f"/proc/{host.daemon_pid}/fd")) <= descriptors + 8)


def test_a_damaged_ring_costs_only_its_own_stretch(processes):
    host = RecordedHost(processes, keep="16s")
    job = host.python(OBEDIENT)
    wait_until(lambda: host.rings.exists() and len(os.listdir(host.rings)) >= 8)
    move(host, job, "second")
    host.end_daemon()
    data, indices = sorted(host.rings.glob("*.gpuprof")), sorted(host.rings.glob("*.index"))
    indices[0].write_bytes(indices[0].read_bytes()[:10])
    data[2].write_bytes(b"garbage")
    host.start_daemon()
    past = host.past("-p", job.inner_pid, "--last", "1m")
    assert "second" in functions_in(past) and past["quality"]["unsampled_us"] >= 1_500_000


def test_the_past_of_a_fleet(processes):
    host, authority = Host(processes), Authority()
    extra = '[recorder]\nenabled = true\nprocesses = "python"\n'
    daemons = [TlsDaemon(processes, authority, f"127.0.0.{n}", 1779, extra=extra, prefix=host.prefix) for n in (1, 2)]
    nap = "import time; print('ready', flush=True); time.sleep(1000)"
    processes.ready(host.prefix, "env", "SLURM_JOB_ID=42", DEBIAN, "-c", nap)
    flags = ["--hosts", f"127.0.0.[1-{len(daemons)}]", "--job-id", 42, "--last", "1m", "-o", "job.gpuprof"]

    def hosts():
        result = host.run(gpuprof_command("capture", flags, authority.flags()), status=None)
        return {process["host"] for process in report("job.gpuprof")["processes"]} if result.returncode == 0 else set()

    wait_until(lambda: hosts() == {"127.0.0.1", "127.0.0.2"}, pause=0.5)


def test_without_a_recorder_the_error_says_what_is_missing(processes, folder):
    flags = ["-p", MISSING_PID, "--last", "1m", "-o", "out.gpuprof"]
    assert "needs gpuprofd" in gpuprof("capture", flags, status=1).stderr
    assert "recorder.enabled" in gpuprof("capture", flags, "--socket", processes.daemon(folder).socket, status=1).stderr
    assert not Path("out.gpuprof").exists()


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--last 1m -d 5", "excludes"),
        ("--last 1m --inject", "excludes"),
        ("--last 0", "ends before it begins"),
        ("--until 1h", "needs --since"),
        ("--since 1h --until 2h", "ends before it begins"),
        ("--since +1h", "not within the last year"),
        ("--since yesterday", "give a time"),
    ],
)
def test_times_that_make_no_sense_are_refused(flags, cause):
    assert cause in gpuprof("capture", "-p", MISSING_PID, flags.split(), status=2).stderr


@pytest.mark.long
@pytest.mark.timeout(4000)
def test_an_hour_leaves_memory_descriptors_and_disk_level(processes, torch_python):
    extra = '[metrics]\nenabled = true\n[otlp]\nendpoint = "http://127.0.0.1:4318"\n'
    host = RecordedHost(processes, extra=extra, keep="10m", on_incident="true")
    host.start(
        torch_python, WORKLOADS / "recorder/night_job.py", "--trouble", "hang", "--after", 3000, "--seconds", 4000
    )
    failing = f"while sleep 100; do {DEBIAN} -c 'import time; time.sleep(5); exit(1)'; done"
    processes.start(host.prefix, "sh", "-c", failing)
    host.start(DEBIAN, WORKLOADS / "gpu_host.py", "--ranks", 2, "--seconds", 4000)
    host.python(
        """
        import os, time
        print("ready", os.getpid(), flush=True)
        while True:
            if os.fork() == 0: time.sleep(3); os._exit(0)
            os.wait()
        """
    )
    daemon, readings = Path(f"/proc/{host.daemon_pid}"), []
    for _ in range(60):
        time.sleep(60)
        resident = int((daemon / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        readings.append((resident, len(os.listdir(daemon / "fd")), host.disk_bytes()))
    print(json.dumps(readings))
    assert {"stall", "death"} <= {incident["trigger"] for incident in host.incidents()}
    for series in zip(*readings, strict=True):
        assert max(series[45:]) <= 1.15 * max(series[15:30])
