"""gpuprofd's store of captures: their lives, their owners and their limits."""

import contextlib
import json
import os
import re
import signal
import stat
import time
from pathlib import Path

import grpc
import pytest
from store_support import AS_OTHER, BULKY, GROWING, Daemon, data_of, refusal
from support import (
    AS_NOBODY,
    DEBIAN,
    GPUPROFD,
    MISSING_PID,
    SLEEPER,
    SPINNER,
    gpuprof,
    gpuprof_command,
    report,
    run,
    status_of,
    wait_until,
)

KIB = 1024
MISSING = "0123456789abcdef"


def warnings_of(file):
    return " ".join(warning["text"] for warning in report(file)["warnings"])


@pytest.fixture
def user(public_gpuprof):
    """Runs gpuprof against the test's daemon, behind a setpriv prefix."""

    def call(prefix, *arguments, **options):
        return run(prefix, gpuprof_command(*arguments, "--socket", "gpuprofd.sock", binary=public_gpuprof), **options)

    return call


def test_a_capture_is_listed_fetched_and_deleted(processes):
    daemon, target = Daemon(processes), processes.python(DEBIAN, SPINNER)
    before = time.time_ns()
    capture_id, events = daemon.begin(target.pid, 0.1)
    data = data_of(events)
    data_of(daemon.call("Dump", targets={"pids": [target.pid]}, no_native=True))
    assert refusal(daemon.capture, MISSING_PID)[0] == "NOT_FOUND"

    (stored,) = daemon.listed().values()
    assert (stored.id, stored.uid, stored.bytes) == (capture_id, os.geteuid(), len(data))
    assert daemon.state_of(capture_id) == "DONE" and stored.targets.pids == [target.pid]
    assert before <= stored.created_ns <= time.time_ns()
    for offset in (0, 17, len(data)):
        assert daemon.fetch(capture_id, offset=offset) == data[offset:]
    for offset in (len(data) + 1, 2**64 - 1):
        assert refusal(daemon.fetch, capture_id, offset=offset)[0] == "INVALID_ARGUMENT"
    assert all(path.stat().st_mode & 0o077 == 0 for path in (daemon.store, *daemon.store.iterdir()))

    daemon.stop(capture_id)
    daemon.delete(capture_id)
    assert daemon.listed() == {} and os.listdir(daemon.store) == ["lock"]
    assert refusal(daemon.fetch, capture_id) == refusal(daemon.fetch, MISSING)


def test_a_fetch_follows_a_detached_capture_until_it_is_stopped(processes):
    daemon, target = Daemon(processes), processes.python(DEBIAN, SPINNER)
    capture_id, events = daemon.begin(target.pid, detach=True)
    assert list(events) == []
    # Leaving a fetch ends nothing.
    abandoned = daemon.call("FetchCapture", capture_id=capture_id)
    next(abandoned)
    abandoned.cancel()

    events = daemon.call("FetchCapture", capture_id=capture_id)
    assert next(events).capture_id == capture_id
    data = data_of(next(events) for _ in range(3))
    assert daemon.state_of(capture_id) == "RUNNING"
    daemon.stop(capture_id)
    assert data + data_of(events) == daemon.fetch(capture_id)
    assert daemon.state_of(capture_id) == "DONE" and not daemon.holds(target.pid)
    result = report(daemon.fetch_to_file(capture_id))
    assert result["rows"][0]["name"] == "spin" and result["warnings"] == []


def test_deleting_a_running_capture_ends_it_and_tells_its_reader(processes):
    daemon, target = Daemon(processes), processes.python(DEBIAN, SLEEPER)
    capture_id, events = daemon.begin(target.pid, 1000)
    daemon.delete(capture_id)
    assert refusal(data_of, events) == ("NOT_FOUND", f"capture {capture_id} was deleted")
    wait_until(lambda: not daemon.holds(target.pid))
    assert daemon.listed() == {} and os.listdir(daemon.store) == ["lock"]


def test_a_lost_client_ends_only_a_capture_without_a_duration(processes):
    daemon, target = Daemon(processes), processes.python(DEBIAN, SLEEPER)
    windows = [{"seconds": 1000}, {"seconds": 0.7}, {}, {"delay_ns": 1000 * 10**9}]
    calls = [daemon.begin(target.pid, **window) for window in windows]
    for _, events in calls:
        events.cancel()
    long, short, endless, delayed = (capture_id for capture_id, _ in calls)
    assert [daemon.wait_for_end(capture_id) for capture_id in (short, endless, delayed)] == ["DONE"] * 3
    assert daemon.state_of(long) == "RUNNING"
    assert report(daemon.fetch_to_file(short))["duration_us"] >= 700_000


def test_captures_outlive_a_restart(processes):
    daemon, target = Daemon(processes), processes.python(DEBIAN, SLEEPER)
    ids = [daemon.capture(target.pid) for _ in range(4)]
    before, data = daemon.listed(), daemon.fetch(ids[0])
    ids.append(daemon.detach(target.pid))
    daemon.end(signal.SIGTERM)
    assert daemon.process.returncode == 0

    daemon = Daemon(processes)
    assert list(daemon.listed()) == ids and all(daemon.listed()[key] == before[key] for key in before)
    assert daemon.fetch(ids[0]) == data
    assert daemon.state_of(ids[-1]) == "DONE" and warnings_of(daemon.fetch_to_file(ids[-1])) == ""


def test_a_killed_daemon_loses_at_most_the_last_second(processes):
    target = processes.python(DEBIAN, SPINNER)

    def seconds_lost():
        daemon = Daemon(processes)
        capture_id, events = daemon.begin(target.pid, 1000, no_native=False)
        received = next(events).data
        began = time.monotonic()
        received += data_of(next(events) for _ in range(3))
        time.sleep(0.45)  # The worst moment is just before the next chunk.
        elapsed = time.monotonic() - began
        daemon.end(signal.SIGKILL)
        assert status_of(target.pid)["State"].startswith("R") and status_of(target.pid)["TracerPid"] == "0"

        daemon = Daemon(processes)
        assert daemon.state_of(capture_id) == "CUT_SHORT" and "died" in daemon.listed()[capture_id].failure
        assert daemon.fetch(capture_id).startswith(received)
        file = daemon.fetch_to_file(capture_id)
        daemon.end(signal.SIGTERM)
        assert "cut short" in warnings_of(file) and "spin" in [row["name"] for row in report(file)["rows"]]
        return elapsed - report(file)["duration_us"] / 1e6

    # A loaded machine can starve the recorder, but not every time.
    assert any(seconds_lost() <= 1 for _ in range(5))


def test_users_have_no_way_to_each_others_captures(processes, user):
    daemon = Daemon(processes)
    for prefix in ([], AS_OTHER, AS_NOBODY):
        target = processes.python([*prefix, DEBIAN], SLEEPER)
        user(prefix, "capture", "-p", target.pid, "-d", "unlimited", "--no-native", "--detach")
    roots, others, own = daemon.listed()
    assert [capture.uid for capture in daemon.listed().values()] == [0, 1234, 65534]

    listed = json.loads(user(AS_NOBODY, "captures", "list", "--json").stdout)
    assert [capture["id"] for capture in listed["captures"]] == [own]
    for action in ("fetch", "stop", "delete"):
        answers = [
            user(AS_NOBODY, "captures", action, capture_id, status=1).stderr.replace(capture_id, "ID")
            for capture_id in (roots, others, MISSING)
        ]
        assert len(set(answers)) == 1
        assert re.search(rf"capture {roots}: uid 65534 \(pid \d+\) asks to {action} it", daemon.log())
        assert f"{action.title()}Capture failed for uid 65534" in daemon.log()
    assert [daemon.state_of(capture_id) for capture_id in (roots, others, own)] == ["RUNNING"] * 3
    assert "denied" in run(AS_NOBODY, "cat", daemon.store / f"{own}.gpuprof", status=1).stderr

    user(AS_NOBODY, "captures", "stop", own)
    user(AS_NOBODY, "captures", "fetch", own, "-o", "own.gpuprof")
    assert Path("own.gpuprof").read_bytes() == daemon.fetch(own)
    daemon.delete(others)
    assert list(daemon.listed()) == [roots, own]


def test_ids_are_not_paths_and_forge_no_log_lines(processes):
    daemon, target = Daemon(processes), processes.python(DEBIAN, SLEEPER)
    real = daemon.capture(target.pid)
    Path("outside.gpuprof").write_text("untouched")
    forged = "x\n[info] forged\r\x1b[2J\x85"
    for capture_id in ("", "lock", "../../outside", f"./{real}", f"{real}\0", real[:-1], "a" * 50_000, forged):
        for call in (daemon.fetch, daemon.stop, daemon.delete):
            assert refusal(call, capture_id) == refusal(call, MISSING)
    with contextlib.suppress(grpc.RpcError):
        daemon.capture(target.pid, targets={"pids": [target.pid], "job_ids": [forged]})
    assert real in daemon.listed() and Path("outside.gpuprof").read_text() == "untouched"
    lines = daemon.log().splitlines()
    assert any("forged" in line for line in lines)
    assert all(line.isprintable() and not line.startswith("[info]") and len(line) < 1000 for line in lines)


def test_junk_in_the_state_directory_does_no_harm(processes):
    daemon, target = Daemon(processes), processes.python(DEBIAN, SLEEPER)
    whole, cut, linked, gone = (daemon.capture(target.pid) for _ in range(4))
    daemon.end(signal.SIGTERM)
    store = daemon.store
    os.truncate(store / f"{cut}.gpuprof", 20)
    Path("outside").write_text("untouched")
    (store / f"{linked}.gpuprof").unlink()
    (store / f"{linked}.gpuprof").symlink_to(Path("outside").absolute())
    (store / f"{gone}.gpuprof").unlink()
    makers = [
        os.mkfifo,
        os.mkdir,
        Path.touch,
        lambda path: path.symlink_to("nowhere"),
        lambda path: path.write_bytes(b"\xff" * 5000),
        lambda path: path.write_bytes((store / f"{whole}.meta").read_bytes()),
    ]
    junk = [store / "notes\n.txt"]
    junk[0].touch()
    for number, make in enumerate(makers):
        for suffix in ("meta", "gpuprof"):
            junk.append(store / f"{number:016x}.{suffix}")
            make(junk[-1])
    store.chmod(0o777)

    daemon = Daemon(processes)
    assert list(daemon.listed()) == [whole, cut] and stat.S_IMODE(store.stat().st_mode) == 0o700
    assert (daemon.state_of(whole), daemon.state_of(cut)) == ("DONE", "CUT_SHORT")
    assert all(os.path.lexists(path) for path in junk) and Path("outside").read_text() == "untouched"
    assert daemon.fetch(daemon.capture(target.pid))


def test_two_daemons_cannot_share_a_state_directory(processes):
    daemon = Daemon(processes)
    capture_id = daemon.detach(processes.python(DEBIAN, SLEEPER).pid)
    said = run(GPUPROFD, "--socket", "second.sock", "--state-dir", "state", status=1).stderr
    assert "another daemon is using the state directory" in said and daemon.state_of(capture_id) == "RUNNING"


def test_without_a_daemon_there_is_no_store(processes):
    target = processes.python(DEBIAN, SLEEPER)
    for command in (["captures", "list"], ["captures", "delete", MISSING], ["capture", "-p", target.pid, "--detach"]):
        result = gpuprof(*command, status=None)
        assert result.returncode != 0 and "gpuprofd" in result.stderr


def test_the_oldest_captures_make_room(processes):
    daemon, target = Daemon(processes, store={"quota_per_user": "200 KiB"}), processes.python(DEBIAN, BULKY)
    running = daemon.detach(target.pid)
    ids = [daemon.capture(target.pid) for _ in range(10)]
    first, *kept = daemon.listed()
    assert first == running and 2 <= len(kept) < 10 and kept == ids[-len(kept) :]
    assert sum(path.stat().st_size for path in daemon.store.iterdir()) <= 200 * KIB


def test_one_user_cannot_push_out_anothers_share(processes, user):
    daemon = Daemon(processes, store={"quota": "200 KiB", "quota_per_user": "200 KiB"})
    roots, nobodys = (processes.python([*prefix, DEBIAN], BULKY).pid for prefix in ([], AS_NOBODY))
    for _ in range(8):
        daemon.capture(roots)
    for _ in range(7):
        user(AS_NOBODY, "capture", "-p", nobodys, "-d", "20ms", "--no-native", "-o", "own.gpuprof")
    owners = [capture.uid for capture in daemon.listed().values()]
    assert owners.count(0) >= 2 and abs(owners.count(0) - owners.count(65534)) <= 1
    assert sum(path.stat().st_size for path in daemon.store.iterdir()) <= 200 * KIB


def test_captures_that_reach_the_quota_end_cleanly_and_are_kept(processes):
    daemon, target = Daemon(processes, store={"quota_per_user": "1500 KiB"}), processes.python(DEBIAN, GROWING)
    detached = daemon.detach(target.pid)
    attached = daemon.capture(target.pid, 0)
    for capture_id in (detached, attached):
        assert daemon.wait_for_end(capture_id) == "DONE" and "quota" in daemon.listed()[capture_id].failure
        said = warnings_of(daemon.fetch_to_file(capture_id))
        assert "quota of 1.5 MiB" in said and "cut short" not in said and "damaged" not in said
    assert sum(path.stat().st_size for path in daemon.store.iterdir()) <= 1500 * KIB
    assert not daemon.holds(target.pid)


def test_captures_expire_while_the_daemon_is_idle(processes):
    daemon, target = Daemon(processes, store={"max_age": "1s"}), processes.python(DEBIAN, SLEEPER)
    running = daemon.detach(target.pid)
    done = daemon.detach(target.pid, 0.02)
    wait_until(lambda: not list(daemon.store.glob(f"{done}.*")))
    assert list(daemon.listed()) == [running]


def test_a_restart_keeps_to_the_configured_age(processes):
    daemon, target = Daemon(processes), processes.python(DEBIAN, SLEEPER)
    days = {daemon.capture(target.pid): age for age in (40, 20)}
    daemon.end(signal.SIGTERM)
    for capture_id, age in days.items():
        os.utime(daemon.store / f"{capture_id}.gpuprof", (0, time.time() - age * 86400))
    daemon = Daemon(processes, store={"max_age": "30d"})
    wait_until(lambda: len(daemon.listed()) < 2)
    assert [days[capture_id] for capture_id in daemon.listed()] == [20]


def test_past_the_limits_refusal_is_clear(processes, user):
    daemon = Daemon(processes, limits={"captures": 3, "captures_per_user": 2})
    roots, nobodys = (processes.python([*prefix, DEBIAN], SLEEPER).pid for prefix in ([], AS_NOBODY))
    first, _ = daemon.detach(roots), daemon.detach(roots)
    for call in (
        lambda: daemon.capture(roots),
        lambda: data_of(daemon.call("Dump", targets={"pids": [roots]})),
        lambda: daemon.call("Diagnose", pid=roots),
    ):
        assert refusal(call) == ("RESOURCE_EXHAUSTED", "uid 0 is at its limit of 2 captures and dumps at once")
    user(AS_NOBODY, "capture", "-p", nobodys, "-d", "unlimited", "--detach")
    assert "gpuprofd is at its limit of 3" in user(AS_NOBODY, "dump", "-p", nobodys, status=1).stderr
    assert "Dump failed for uid 65534" in daemon.log() and len(daemon.listed()) == 3

    daemon.stop(first)
    daemon.wait_for_end(first)
    # A slot is free by the time its stream ends.
    for _ in range(10):
        daemon.capture(roots)
