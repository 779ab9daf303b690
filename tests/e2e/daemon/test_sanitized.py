"""Keeps many of gpuprofd's threads busy at once. tools/sanitize runs these on its builds with ASan and with TSan.

Each daemon is stopped at the end of its test, and must then exit with no sanitizer's report.
"""

import contextlib
import itertools
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fakecuda
import pytest
from gpu_support import KEEP_LAUNCHING, Job, events_by_name, warnings_of
from store_support import Daemon, data_of, refusal
from support import DEBIAN, SLEEPER, SPINNER, TIMEOUT, folded, gpuprof, interrupt, report, wait_until
from tls_support import Authority, TlsDaemon

pytestmark = pytest.mark.sanitized


@contextlib.contextmanager
def checked(daemon):
    program = Path(f"/proc/{daemon.pid}/exe").read_bytes()
    assert b"__asan_init" in program or b"__tsan_init" in program, "GPUPROF_TEST_DAEMON names no sanitized build"
    yield daemon
    daemon.process.terminate()
    status = daemon.process.wait(TIMEOUT)
    if status != 0 or "Sanitizer" in daemon.log():
        pytest.fail(f"gpuprofd ended with {status}:\n{daemon.log()}", pytrace=False)


@pytest.fixture
def daemon(processes):
    with checked(Daemon(processes, ["env", f"LD_LIBRARY_PATH={fakecuda.FOLDER / 'nvml'}"])) as started:
        yield started


@pytest.fixture
def authority():
    return Authority()


@pytest.fixture
def tls_daemon(processes, authority):
    with checked(TlsDaemon(processes, authority)) as started:
        yield started


def at_once(*tasks):
    with ThreadPoolExecutor(len(tasks)) as pool:
        return [future.result() for future in [pool.submit(task) for task in tasks]]


def test_captures_dumps_and_queries_at_once(processes, daemon):
    spinner, sleeper = processes.python(DEBIAN, SPINNER), processes.python(DEBIAN, SLEEPER)
    flags = ["--socket", daemon.socket]
    profilers = {
        file: processes.profiler(f"{spinner.pid},{sleeper.pid}", flags, "--max-pause", 50, file=file) for file in "ab"
    }
    *dumps, _, _ = at_once(
        *[lambda: gpuprof("dump", "-p", sleeper.pid, flags).stdout] * 2,
        lambda: daemon.call("Diagnose", pid=spinner.pid),
        lambda: daemon.process.send_signal(signal.SIGHUP),
    )
    # A report ends a symbol worker, whose output goes nowhere. Its loss shows as a warning.
    assert all("nap" in text and "libc.so" in text for text in dumps)
    sleeper.kill()
    for file, profiler in profilers.items():
        wait_until(lambda file=file: report(file)["quality"]["pauses"] > 0, pause=0.2)
        interrupt(profiler)
        assert "worker" not in warnings_of(report(file))
        assert any("_start" in stack[0] for stack in folded(file, "--all-frames"))


def test_a_detached_capture_is_followed_stopped_and_deleted(processes, daemon):
    target = processes.python(DEBIAN, SPINNER)
    kept, deleted = at_once(*[lambda: daemon.detach(target.pid)] * 2)
    *followers, loser, leaver = (daemon.call("FetchCapture", capture_id=name) for name in (kept, kept, deleted, kept))
    starts = [data_of(itertools.islice(events, 3)) for events in (*followers, loser, leaver)]
    *rests, lost = at_once(
        leaver.cancel,
        daemon.listed,
        lambda: daemon.stop(kept),
        lambda: daemon.stop(kept),
        lambda: daemon.delete(deleted),
        *[lambda events=events: data_of(events) for events in followers],
        lambda: refusal(data_of, loser),
    )[-3:]
    assert [start + rest for start, rest in zip(starts, rests, strict=False)] == [daemon.fetch(kept)] * 2
    assert lost[0] == "NOT_FOUND" and list(daemon.listed()) == [kept]


def test_clients_vanish_and_the_daemon_stops_in_a_capture(processes, daemon):
    target = processes.python(DEBIAN, SPINNER)
    killed = processes.profiler(target.pid, "--socket", daemon.socket, "--no-native")
    calls = [daemon.begin(target.pid, **window) for window in ({}, {"delay_ns": 1000 * 10**9}, {"seconds": 1000})]
    at_once(killed.kill, *[events.cancel for _, events in calls])
    endless, delayed, timed = (capture_id for capture_id, _ in calls)
    assert [daemon.wait_for_end(name) for name in (endless, delayed)] == ["DONE"] * 2
    assert daemon.state_of(timed) == "RUNNING"

    last = processes.profiler(target.pid, "--socket", daemon.socket, "--no-native")
    daemon.process.terminate()
    assert last.wait(TIMEOUT) == 0, last.stderr.read()


def test_good_and_bad_tls_clients_during_reloads(processes, authority, tls_daemon):
    target = processes.python(DEBIAN, SLEEPER)
    tls_daemon.clients["leaver"] = {"user": "root"}
    tls_daemon.reload()
    address = ("127.0.0.1", tls_daemon.port)
    certificate, key = Authority("other").files("client", "admin")
    admin, leaver, unlisted = (
        ["--hosts", tls_daemon.host, authority.flags(name)] for name in ("admin", "leaver", "unlisted")
    )
    foreign = ["--hosts", tls_daemon.host, "--ca", authority.ca, "--cert", certificate, "--key", key]

    def speak_plainly():
        with socket.create_connection(address) as plain:
            plain.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            wait_until(lambda: "does not speak TLS" in tls_daemon.log())

    stays = processes.profiler(target.pid, admin, "--no-native", file="stays")
    killed = processes.profiler(target.pid, admin, "--no-native", file="killed")
    processes.profiler(target.pid, leaver, "--no-native", file="leaves")
    del tls_daemon.clients["leaver"]
    with socket.create_connection(address):  # It never shakes hands.
        at_once(
            tls_daemon.reload,
            killed.kill,
            speak_plainly,
            lambda: gpuprof("captures", "list", admin),
            lambda: gpuprof("captures", "list", unlisted, status=1),
            lambda: gpuprof("captures", "list", foreign, status=1),
        )
        for logged in "is from another authority", "is not listed", "its rights have changed":
            wait_until(lambda logged=logged: logged in tls_daemon.log())
        wait_until(lambda: report("stays")["quality"]["samples"] > 0, pause=0.2)
        interrupt(stays)
        tls_daemon.process.terminate()
        tls_daemon.process.wait(TIMEOUT)


def test_captures_share_one_injected_agent(processes, daemon):
    job = Job(processes, None)
    job.run(KEEP_LAUNCHING)
    flags = ["--socket", daemon.socket, "--inject", "--memory", "--native-events"]
    first, second = at_once(*[lambda file=file: processes.profiler(job.pid, flags, file=file) for file in "ab"])
    latecomer = processes.profiler(job.pid, "--socket", daemon.socket, "--no-native", file="c")
    job.run("launch('_ZN2at4fillEv', count=2000); synchronize()")
    first.kill()
    interrupt(second)
    job.finish()
    assert latecomer.wait(TIMEOUT) == 0
    assert [events_by_name(report(file, "--by", "kernel"))["at::fill"] for file in "bc"] == [2000] * 2


def test_a_snapshot(processes, daemon, torch_python):
    job = Job(processes, python=torch_python)
    job.run("import torch; torch.cuda.memory._record_memory_history(stacks='python'); kept = torch.ones(9, device=0)")
    gpuprof("snapshot", "-p", job.pid, "--socket", daemon.socket, "-o", "now.json")
    assert sum(folded("now.json.gpuprof", "--metric", "live").values()) == job.value("torch.cuda.memory_allocated()")
