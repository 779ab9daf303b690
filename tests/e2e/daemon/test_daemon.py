"""gpuprofd: its socket, its access rules and its life."""

import re
import shutil
import signal
import socket
from pathlib import Path

import pytest
from store_support import AS_OTHER, BULKY, GROWING, Daemon, data_of, refusal
from support import (
    AS_NOBODY,
    DEBIAN,
    GPUPROF,
    GPUPROFD,
    SLEEPER,
    SPINNER,
    TIMEOUT,
    dump,
    gpuprof,
    gpuprof_command,
    interrupt,
    names,
    report,
    run,
    stack_of,
    status_of,
    wait_for_samples,
    wait_until,
)


@pytest.fixture
def daemon(processes):
    return Daemon(processes)


@pytest.fixture
def as_nobody(daemon, public_gpuprof):
    def call(*arguments, **options):
        return run(AS_NOBODY, gpuprof_command(*arguments, "--socket", daemon.socket, binary=public_gpuprof), **options)

    return call


def test_the_default_socket_is_used_when_a_daemon_is_there(root):
    script = f"""
        mount -t tmpfs none /run && {GPUPROF} doctor || exit
        {GPUPROFD} --state-dir state &
        until [ -S /run/gpuprofd.sock ]; do sleep 0.05; done; sleep 0.1
        {GPUPROF} doctor
    """
    printed = run("unshare", "-mpf", "--mount-proc", "sh", "-c", script).stdout
    assert printed.index("none is used") < printed.index("at /run/gpuprofd.sock")


def test_a_user_may_profile_their_own(processes, as_nobody):
    target = processes.python([*AS_NOBODY, DEBIAN], SPINNER)
    assert "spin (" in as_nobody("capture", "-p", target.pid, "-d", 0.3, "-o", "own.gpuprof").stdout
    assert Path("own.gpuprof").stat().st_uid == 65534


@pytest.mark.parametrize(
    ("prefix", "prelude", "reason"),
    [
        ([], "pass", "another user"),
        (AS_OTHER, "pass", "another user"),
        (["setpriv", "--reuid=65534", "--regid=0", "--clear-groups"], "pass", "another user or group"),
        ([], "import os; os.setgid(65534); os.setresuid(65534, 65534, 0)", "another user"),
        (AS_NOBODY, "import ctypes; ctypes.CDLL(None).prctl(4, 0)", "not dumpable"),
        ([*AS_NOBODY, "--inh-caps=+net_raw", "--ambient-caps=+net_raw"], "pass", "holds capabilities"),
    ],
)
def test_a_user_may_not_profile_what_is_more_than_theirs(processes, daemon, as_nobody, prefix, prelude, reason):
    target = processes.python([*prefix, DEBIAN], f"    {prelude}{SLEEPER}")
    for command in (["dump"], ["capture"], ["capture", "--inject"], ["capture", "--detach"], ["snapshot", "--inject"]):
        result = as_nobody(*command, "-p", target.pid, status=1)
        assert reason in result.stderr and result.stdout == ""
    assert "gpuprof" not in Path(f"/proc/{target.pid}/maps").read_text() and daemon.listed() == {}
    assert re.search(rf"uid 65534 \(pid \d+\) asks, with injection, for pid {target.pid}\n", daemon.log())
    assert len(re.findall(rf"(?:Capture|Dump) failed for uid 65534 .*{reason}", daemon.log())) == 5


@pytest.mark.alone
def test_a_setuid_exec_is_not_followed(processes, daemon, as_nobody):
    Path(shutil.copy(DEBIAN, "setuid-python")).chmod(0o4755)
    secret = "import os, time\nassert os.geteuid() == 0\ndef secret(): time.sleep(0.7)\nsecret()"
    source = f"""
        import os, time
        print("ready", flush=True)
        while not (os.path.exists("out.gpuprof") and os.path.getsize("out.gpuprof")): time.sleep(0.01)
        os.execv("setuid-python", ["{DEBIAN}", "-c", {secret!r}])
    """
    target = processes.python([*AS_NOBODY, DEBIAN], source)
    said = as_nobody(
        "capture", "-p", target.pid, "-d", "unlimited", "-r", 50_000, "--no-native", "-o", "out.gpuprof", status=3
    )
    assert "denied" in said.stderr and target.wait() == 0
    result = report("out.gpuprof")
    assert len(result["processes"]) == 1 and "secret" not in [row["name"] for row in result["rows"]]
    assert daemon.log().count(f"permission to profile process {target.pid} is denied") == 1


def test_ps_lists_only_a_users_own(public_gpuprof):
    sleep = f"{DEBIAN} -c 'import time; print(flush=True); time.sleep(1000)'"
    script = f"""
        {GPUPROFD} --socket s --state-dir state &
        mkfifo ready
        {sleep} roots > ready & read line < ready
        {" ".join(AS_NOBODY)} {sleep} mine > ready & read line < ready
        until [ -S s ]; do sleep 0.05; done; sleep 0.1
        {" ".join(AS_NOBODY)} {public_gpuprof} ps --socket s
    """
    printed = run("unshare", "-pf", "--mount-proc", "sh", "-c", script).stdout
    assert "mine" in printed and "roots" not in printed


def test_a_caller_in_another_pid_namespace_is_refused(daemon, root):
    command = gpuprof_command("dump", "-p", daemon.pid, "--socket", daemon.socket)
    assert "another pid namespace" in run("unshare", "-pf", "--mount-proc", command, status=1).stderr


def test_any_grpc_client_can_capture_and_stop(processes, daemon):
    capture_id, events = daemon.begin(processes.python(DEBIAN, SPINNER).pid)
    data = next(events).data + next(events).data
    daemon.stop(capture_id)
    Path("out.gpuprof").write_bytes(data + data_of(events))
    result = report("out.gpuprof", "--by", "line")
    assert result["rows"][0]["name"] == "spin" and result["warnings"] == []


def test_bad_requests_leave_it_serving(processes, daemon):
    target = processes.python(DEBIAN, SLEEPER)
    for fields in (
        {"rate_hz": float("nan")},
        {"rate_hz": -1},
        {"duration_ns": -1},
        {"delay_ns": 2**63 - 1},
        {"targets": {}},
        {"targets": {"pids": [target.pid] * 5000}},
    ):
        assert refusal(daemon.capture, target.pid, **fields)[0] == "INVALID_ARGUMENT"

    def send(method, request):
        return list(daemon.channel.unary_stream(f"/gpuprof.v1.Control/{method}")(request, timeout=TIMEOUT))

    for method in ("Capture", "Dump", "FetchCapture", "StopCapture", "DeleteCapture", "Nothing"):
        for request in (b"", b"\xff" * 100, b"\x0a\x7f", b"\x0a\x02\xff\xfe"):
            assert refusal(send, method, request)[0] in ("INTERNAL", "INVALID_ARGUMENT", "NOT_FOUND", "UNIMPLEMENTED")
    assert refusal(send, "Capture", bytes(8 << 20))[0] == "RESOURCE_EXHAUSTED"
    for start in (b"not HTTP/2", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"):
        with socket.socket(socket.AF_UNIX) as raw:
            raw.connect(str(daemon.socket))
            raw.sendall(start + b"\xff" * 1000)
    assert "nap" in names(stack_of(dump(target.pid, "--socket", daemon.socket), target.pid))
    assert daemon.listed() == {}


def test_a_killed_client_ends_its_capture(processes, daemon):
    target = processes.python(DEBIAN, SPINNER)
    profiler = processes.profiler(target.pid, "--socket", daemon.socket)
    assert daemon.holds(target.pid)
    profiler.kill()
    (capture_id,) = daemon.listed()
    assert daemon.wait_for_end(capture_id) == "DONE" and not daemon.holds(target.pid)


def test_a_client_that_stops_reading_holds_up_nothing(processes, daemon):
    target = processes.python(DEBIAN, GROWING)
    profiler = processes.profiler(target.pid, "--socket", daemon.socket, "--no-native")
    profiler.send_signal(signal.SIGSTOP)
    (capture_id,) = daemon.listed()
    wait_until(lambda: daemon.listed()[capture_id].bytes > Path("capture.gpuprof").stat().st_size + (1 << 20))
    assert daemon.fetch(daemon.capture(target.pid))
    daemon.stop(capture_id)
    assert daemon.wait_for_end(capture_id) == "DONE" and not daemon.holds(target.pid)

    profiler.send_signal(signal.SIGCONT)
    profiler.communicate(timeout=TIMEOUT)
    assert profiler.returncode == 0 and Path("capture.gpuprof").read_bytes() == daemon.fetch(capture_id)


def test_a_full_disk_leaves_it_serving(processes, root):
    Path("state").mkdir()
    mount = 'mount -t tmpfs -o size=256k,mode=700 none state && exec "$@"'
    daemon = Daemon(processes, ["unshare", "--mount", "sh", "-c", mount, "sh"])
    bulky, growing = processes.python(DEBIAN, BULKY), processes.python(DEBIAN, GROWING)
    whole = daemon.capture(bulky.pid)
    cut, events = daemon.begin(growing.pid)
    assert "No space left" in refusal(data_of, events)[1] and not daemon.holds(growing.pid)
    assert daemon.state_of(cut) == "CUT_SHORT" and "No space left" in daemon.listed()[cut].failure
    assert "cut short" in str(report(daemon.fetch_to_file(cut))["warnings"])

    run("dd", "if=/dev/zero", f"of=/proc/{daemon.pid}/root{daemon.state}/filler", status=1)
    assert "No space left" in refusal(daemon.detach, bulky.pid)[1] and list(daemon.listed()) == [whole, cut]
    assert dump(bulky.pid, "--socket", daemon.socket, "--no-native")["stacks"]
    assert report(daemon.fetch_to_file(whole))["quality"]["samples"] > 0
    daemon.delete(whole)
    assert daemon.state_of(daemon.capture(processes.python(DEBIAN, SLEEPER).pid)) == "DONE"


@pytest.mark.parametrize("count", [25, pytest.param(1000, marks=pytest.mark.long)])
def test_memory_and_descriptors_stay_level(processes, daemon, count):
    target = processes.python(DEBIAN, SLEEPER)

    def footprint_after(captures):
        for number in range(captures):
            if number % 10 == 0:
                flags = ["-d", "10ms", "-o", "out.gpuprof", "--socket", daemon.socket]
                gpuprof("capture", "-p", target.pid, *flags)
            elif number % 10 == 1:
                daemon.fetch(daemon.detach(target.pid, 0.01))
            elif number % 10 == 2:
                capture_id, events = daemon.begin(target.pid)
                events.cancel()
                daemon.wait_for_end(capture_id)
            else:
                daemon.capture(target.pid, 0.005, no_agent=False)
        return int(status_of(daemon.pid)["RssAnon"].split()[0]), len(daemon.descriptors())

    # Each stored capture takes a little memory, up to a user's limit of 1,000.
    kib, descriptors = footprint_after(count)
    assert footprint_after(count)[0] < kib + 3072
    wait_until(lambda: len(daemon.descriptors()) <= descriptors)
    assert len(daemon.listed()) == min(2 * count, 1000)


@pytest.mark.alone
def test_two_captures_of_one_process(processes, daemon):
    target = processes.python(DEBIAN, SPINNER)
    files = ["a.gpuprof", "b.gpuprof"]
    profilers = [processes.profiler(target.pid, "--socket", daemon.socket, "-r", 1000, file=file) for file in files]
    wait_for_samples(files[1])
    for profiler, file in zip(profilers, files, strict=True):
        interrupt(profiler)
        assert report(file)["warnings"] == [] and report(file)["quality"]["native"] > 0


def test_stopping_the_daemon_ends_captures_cleanly(processes, daemon):
    profiler = processes.profiler(processes.python(DEBIAN, SPINNER).pid, "--socket", daemon.socket)
    wait_for_samples()
    daemon.process.terminate()
    assert (daemon.process.wait(), profiler.wait()) == (0, 0)
    assert "ended early" in profiler.stderr.read()
    assert not daemon.socket.exists()
    assert not any("cut short" in warning["text"] for warning in report("capture.gpuprof")["warnings"])


def test_a_killed_daemon_loses_little_and_can_start_again(processes, folder, daemon):
    target = processes.python(DEBIAN, SPINNER)
    profiler = processes.profiler(target.pid, "--socket", daemon.socket)
    wait_for_samples()
    assert "another daemon" in run(GPUPROFD, "--socket", daemon.socket, "--state-dir", "other", status=1).stderr
    daemon.end(signal.SIGKILL)
    summary, said = profiler.communicate()
    assert profiler.returncode == 1 and "lost gpuprofd" in said and "spin (" in summary
    assert status_of(target.pid)["State"].startswith("R")

    assert "cannot reach gpuprofd" in gpuprof("dump", "-p", target.pid, "--socket", daemon.socket, status=1).stderr
    assert dump(target.pid, "--socket", processes.daemon(folder).socket)["stacks"]
