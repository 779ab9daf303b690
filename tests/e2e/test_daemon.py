"""gpuprofd: its socket, its access rules and its life."""

import importlib
import os
import shutil
import socket
import sys
from pathlib import Path

import grpc
import pytest
from support import (
    AS_NOBODY,
    DEBIAN,
    GPUPROF,
    GPUPROFD,
    ROOT,
    SLEEPER,
    SPINNER,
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

AS_OTHER = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]


@pytest.fixture
def daemon(processes, folder):
    return processes.daemon(folder)


@pytest.fixture
def as_nobody(daemon, public_gpuprof):
    def call(*arguments, **options):
        return run(AS_NOBODY, gpuprof_command(*arguments, "--socket", daemon.socket, binary=public_gpuprof), **options)

    return call


@pytest.fixture
def rpc(daemon, folder, monkeypatch):
    """The messages and a stub, from gRPC's own Python client."""
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}", "--python_out=.", "--grpc_python_out=."]
    run(protoc, "proto/capture.proto", "proto/control.proto")
    monkeypatch.syspath_prepend(folder)
    with grpc.insecure_channel(f"unix://{daemon.socket}", options=[("grpc.default_authority", "localhost")]) as channel:
        stub = importlib.import_module("proto.control_pb2_grpc").ControlStub(channel)
        yield importlib.import_module("proto.control_pb2"), stub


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
def test_a_user_may_not_profile_what_is_more_than_theirs(processes, as_nobody, prefix, prelude, reason):
    target = processes.python([*prefix, DEBIAN], f"    {prelude}{SLEEPER}")
    for command in ("dump", "capture"):
        result = as_nobody(command, "-p", target.pid, status=1)
        assert reason in result.stderr and result.stdout == ""


def test_a_setuid_exec_is_not_followed(processes, as_nobody):
    Path(shutil.copy(DEBIAN, "setuid-python")).chmod(0o4755)
    secret = "import os, time\nassert os.geteuid() == 0\ndef secret(): time.sleep(0.7)\nsecret()"
    source = f"import os, time; print('ready', flush=True); time.sleep(1); os.execv('setuid-python', ['{DEBIAN}', '-c', {secret!r}])"
    target = processes.python([*AS_NOBODY, DEBIAN], source)
    said = as_nobody(
        "capture", "-p", target.pid, "-d", "unlimited", "-r", 50_000, "--no-native", "-o", "out.gpuprof", status=3
    )
    assert "denied" in said.stderr and target.wait() == 0
    result = report("out.gpuprof")
    assert len(result["processes"]) == 1 and "secret" not in [row["name"] for row in result["rows"]]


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


def test_any_grpc_client_can_capture_and_stop(processes, rpc):
    messages, stub = rpc
    target = processes.python(DEBIAN, SPINNER)
    events = stub.Capture(messages.CaptureRequest(targets={"pids": [target.pid]}))
    capture_id, data = next(events).capture_id, next(events).data + next(events).data
    stub.StopCapture(messages.StopCaptureRequest(capture_id=capture_id))
    Path("out.gpuprof").write_bytes(data + b"".join(event.data for event in events))
    result = report("out.gpuprof", "--by", "line")
    assert result["rows"][0]["name"] == "spin" and result["warnings"] == []


def test_bad_requests_leave_it_serving(processes, daemon, rpc):
    messages, stub = rpc
    target = processes.python(DEBIAN, SLEEPER)
    targets = {"pids": [target.pid]}
    for fields in (
        {"rate_hz": float("nan")},
        {"rate_hz": -1},
        {"duration_ns": -1},
        {"delay_ns": 2**63 - 1},
        {"targets": {}},
    ):
        with pytest.raises(grpc.RpcError) as refusal:
            next(stub.Capture(messages.CaptureRequest(**{"targets": targets, **fields})))
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    with socket.socket(socket.AF_UNIX) as raw:
        raw.connect(str(daemon.socket))
        raw.sendall(b"not HTTP/2" * 100)
    assert "nap" in names(stack_of(dump(target.pid, "--socket", daemon.socket), target.pid))


def test_a_killed_client_ends_its_capture(processes, daemon):
    target = processes.python(DEBIAN, SPINNER)
    profiler = processes.profiler(target.pid, "--socket", daemon.socket)

    def held():
        links = [os.path.realpath(link) for link in Path(f"/proc/{daemon.pid}/fd").iterdir()]
        return any(link.startswith(f"/proc/{target.pid}") for link in links)

    assert held()
    profiler.kill()
    wait_until(lambda: not held())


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
    daemon.terminate()
    assert (daemon.wait(), profiler.wait()) == (0, 0)
    assert "ended the capture early" in profiler.stderr.read()
    assert not daemon.socket.exists()
    assert not any("cut short" in warning["text"] for warning in report("capture.gpuprof")["warnings"])


def test_a_killed_daemon_loses_little_and_can_start_again(processes, folder, daemon):
    target = processes.python(DEBIAN, SPINNER)
    profiler = processes.profiler(target.pid, "--socket", daemon.socket)
    wait_for_samples()
    assert "another daemon" in run(GPUPROFD, "--socket", daemon.socket, "--state-dir", "state", status=1).stderr
    daemon.kill()
    daemon.wait()
    summary, said = profiler.communicate()
    assert profiler.returncode == 1 and "lost gpuprofd" in said and "spin (" in summary
    assert status_of(target.pid)["State"].startswith("R")

    assert "cannot reach gpuprofd" in gpuprof("dump", "-p", target.pid, "--socket", daemon.socket, status=1).stderr
    assert dump(target.pid, "--socket", processes.daemon(folder).socket)["stacks"]
