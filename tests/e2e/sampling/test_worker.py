"""gpuprofd unwinds and symbolizes in a worker without privileges."""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from gpu_support import Job, events_by_name
from support import (
    AS_NOBODY,
    DEBIAN,
    GPUPROFD,
    PROGRAMS,
    SLEEPER,
    SPINNER,
    capture,
    dump,
    folded,
    function_names,
    gpuprof,
    interrupt,
    names,
    report,
    run,
    stack_of,
    status_of,
    unavailable,
    wait_asleep,
    wait_for_samples,
    wait_until,
)

CLONE_NEWNET = 0x40000000
AS_USER = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]

# The specimens are stripped, so this name is only in their debug files.
HIDDEN = "specimen::outer"
IN_SPECIMEN = """
    import ctypes, sys, time
    def nap(_): print("ready", flush=True); time.sleep(1000)
    ctypes.CDLL(sys.argv[1]).enter(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(nap), (ctypes.c_int * 3)())
"""


@pytest.fixture
def daemon(processes, folder):
    return processes.daemon(folder)


def configured_daemon(processes, folder, symbols):
    Path("gpuprofd.toml").write_text(f"[symbols]\n{symbols}\n")
    path = folder / "configured.sock"
    flags = ["--config", "gpuprofd.toml", "--socket", path, "--state-dir", folder / "configured"]
    daemon = processes.start(GPUPROFD, flags, stderr=subprocess.PIPE)
    assert any("listening" in line for line in daemon.stderr)
    daemon.socket = path
    return daemon


def all_children(daemon):
    """Of every thread. Some may end while they are listed."""
    found = []
    for task in Path(f"/proc/{daemon.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            found += map(int, (task / "children").read_text().split())
    return found


def is_alive(pid):
    try:
        return status_of(pid)["State"][0] not in "ZX"
    except OSError:
        return False


def worker_of(daemon, other_than=()):
    """Once it has confined itself."""
    filters = status_of(daemon.pid)["Seccomp_filters"]

    def find():
        for pid in set(all_children(daemon)) - set(other_than):
            with contextlib.suppress(OSError):
                if is_alive(pid) and status_of(pid)["Seccomp_filters"] != filters:
                    return pid

    return wait_until(find)


def in_specimen(processes, library, prefix=()):
    target = processes.python([*prefix, DEBIAN], IN_SPECIMEN, library)
    wait_asleep(target.pid)
    return target


def frames_of(pid, daemon=None):
    found = names(stack_of(dump(pid, *(["--socket", daemon.socket] if daemon else [])), pid))
    assert "nap" in found and "enter" in found
    return found


def notices():
    return str(report("capture.gpuprof")["warnings"])


def test_stacks_are_the_same_with_and_without_a_daemon(processes, daemon):
    target = in_specimen(processes, PROGRAMS / "linked.so")
    assert HIDDEN in frames_of(target.pid, daemon)
    assert dump(target.pid, "--socket", daemon.socket)["stacks"] == dump(target.pid)["stacks"]
    alone = set(folded(capture(target.pid, seconds=0.1), "--all-frames"))
    assert set(folded(capture(target.pid, "--socket", daemon.socket, seconds=0.1), "--all-frames")) == alone


def test_kernel_names_are_demangled(processes, daemon):
    job = Job(processes)
    result = job.captured("launch('_ZN2at4fillEv')", "--socket", daemon.socket, "--no-native")
    assert events_by_name(result) == {"at::fill": 1}


def test_the_worker_has_nothing_and_the_daemon_maps_nothing(processes, folder, root):
    daemon = processes.daemon(folder, ["setpriv", "--groups=4,5", "env", "SECRET=1"])
    target = in_specimen(processes, PROGRAMS / "linked.so", ["setpriv", "--groups=6"]).pid
    profiler = processes.profiler(target, "--socket", daemon.socket)
    wait_for_samples()
    worker = worker_of(daemon)
    status = status_of(worker)
    assert status["Uid"].split() == status["Gid"].split() == ["65534"] * 4 and status["Groups"] == ""
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert status["NoNewPrivs"] == "1" and status["Seccomp"] == "2"
    proc = Path(f"/proc/{worker}")
    assert (proc / "mem").stat().st_uid == 0, "it is dumpable"
    assert (proc / "environ").read_bytes() == b""
    assert re.search(r"Max data size +\d+ +\d+", (proc / "limits").read_text())
    for descriptor in (proc / "fd").iterdir():
        assert int(descriptor.name) < 3 or descriptor.read_bytes()[:4] == b"\x7fELF"
    assert "linked.debug" in (proc / "maps").read_text()
    assert "linked." not in Path(f"/proc/{daemon.pid}/maps").read_text()
    for tid in os.listdir(f"/proc/{daemon.pid}/task"):
        with contextlib.suppress(OSError):
            assert status_of(daemon.pid, tid)["Groups"] == "4 5"
    interrupt(profiler)
    wait_until(lambda: not all_children(daemon))


def test_the_workers_user_can_be_chosen(processes, folder, root):
    daemon = configured_daemon(processes, folder, 'user = "daemon"')
    processes.profiler(processes.python(DEBIAN, SLEEPER).pid, "--socket", daemon.socket)
    assert status_of(worker_of(daemon))["Uid"].split() == ["1"] * 4


def test_a_worker_that_cannot_leave_root_does_no_work(processes, folder, root):
    daemon = processes.daemon(folder, ["setpriv", "--bounding-set=-setuid"])
    target = processes.python(["setpriv", "--bounding-set=-setuid", DEBIAN], SLEEPER)
    stacks = folded(capture(target.pid, "--socket", daemon.socket, seconds=0.1))
    assert [function_names(stack) for stack in stacks] == [["<module>", "nap", "[no native stack]"]]
    assert "CAP_SETUID" in notices()


def test_each_capture_with_native_frames_has_its_own(processes, daemon):
    target = processes.python(DEBIAN, SPINNER)
    for file, flag in ("python.gpuprof", "--no-native"), ("first.gpuprof", "-n"), ("second.gpuprof", "-n"):
        processes.profiler(target.pid, "--socket", daemon.socket, flag, file=file)
        wait_for_samples(file)
    assert worker_of(daemon, other_than=[worker_of(daemon)]) and len(set(all_children(daemon))) == 2


def test_even_a_stopped_worker_ends_with_the_daemon(processes, daemon):
    target = processes.python(DEBIAN, SLEEPER)
    wait_asleep(target.pid)
    processes.profiler(target.pid, "--socket", daemon.socket)
    wait_for_samples()
    worker = worker_of(daemon)
    os.kill(worker, signal.SIGSTOP)
    daemon.kill()
    wait_until(lambda: not is_alive(worker))


@pytest.mark.parametrize(("number", "cause"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "was stopped")])
def test_a_lost_worker_is_replaced_twice_and_then_costs_native_frames(processes, daemon, number, cause):
    target = processes.python(DEBIAN, SPINNER)
    profiler = processes.profiler(target.pid, "--socket", daemon.socket)
    wait_until(lambda: report("capture.gpuprof")["quality"]["native"] > 0)
    lost = []
    for _ in range(3):
        worker = worker_of(daemon, other_than=lost)
        assert "worker" not in notices()
        os.kill(worker, number)
        lost.append(worker)
    wait_until(lambda: cause in notices())
    wait_until(lambda: ["<module>", "spin", "[no native stack]"] in map(function_names, folded("capture.gpuprof")))
    wait_until(lambda: not all_children(daemon))
    interrupt(profiler)
    assert target.poll() is None and status_of(target.pid)["TracerPid"] == "0"
    assert "__libc_start_main" in wait_until(
        lambda: names(stack_of(dump(target.pid, "--socket", daemon.socket), target.pid), "native")
    )


def test_a_debug_file_in_a_private_home_is_found(processes, daemon, folder, root):
    home = folder / "home"
    home.mkdir(0o700)
    for name in "linked.so", "linked.debug":
        Path(shutil.copy(PROGRAMS / name, home)).chmod(0o600)
    run("chown", "-R", "1234:1234", home)
    assert HIDDEN in frames_of(in_specimen(processes, home / "linked.so", AS_USER).pid, daemon)


def test_a_debug_file_in_a_container_is_found(processes, daemon, folder, root):
    Path("inside").mkdir()
    setup = f'mount -t tmpfs none inside; cp {PROGRAMS}/linked.* inside; exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-ec", setup, "sh", *AS_USER]
    target = in_specimen(processes, folder / "inside/linked.so", prefix)
    assert os.listdir("inside") == [] and HIDDEN in frames_of(target.pid, daemon)


@pytest.mark.parametrize("guarded", ["roots/linked.debug", "roots"])
def test_a_debug_file_is_opened_with_the_targets_rights(processes, daemon, folder, root, guarded):
    library = shutil.copy(PROGRAMS / "linked.so", folder)
    Path("roots").mkdir()
    Path("linked.debug").symlink_to(shutil.copy(PROGRAMS / "linked.debug", folder / "roots"))
    os.chown(guarded, 0, 77)
    os.chmod(guarded, 0o750)
    assert HIDDEN not in frames_of(in_specimen(processes, library, AS_NOBODY).pid, daemon)
    member = ["setpriv", "--reuid=65534", "--regid=65534", "--groups=77"]
    assert HIDDEN in frames_of(in_specimen(processes, library, member).pid, daemon)


@pytest.fixture
def unused_port():
    """It refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def own_network(root):
    """debuginfod listens on every address, so this test's thread and its children get a loopback of their own."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            run("ip", "link", "set", "lo", "up")
            yield
        finally:
            assert libc.setns(original.fileno(), CLONE_NEWNET) == 0


@pytest.fixture
def debuginfod(processes, folder, own_network):
    """The URL of a server that has linked.debug."""
    if not shutil.which("debuginfod"):
        unavailable("needs debuginfod")
    Path("served").mkdir()
    shutil.copy(PROGRAMS / "linked.debug", "served")
    flags = ["-p", 8002, "-d", ":memory:", "-F", folder / "served"]
    processes.start(
        "env", "-i", shutil.which("debuginfod"), flags, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "--notes", PROGRAMS / "linked.so").stdout)[1]
    url = "http://127.0.0.1:8002"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def serves():
        with contextlib.suppress(OSError), direct.open(f"{url}/buildid/{build_id}/debuginfo") as response:
            return response.read()

    wait_until(serves)
    return url


def test_the_daemon_keeps_names_by_build_id(processes, folder):
    daemon = processes.daemon(folder)
    assert HIDDEN in frames_of(in_specimen(processes, PROGRAMS / "linked.so").pid, daemon)
    # This copy has no debug file beside it.
    copy = in_specimen(processes, shutil.copy(PROGRAMS / "linked.so", folder))
    assert HIDDEN in frames_of(copy.pid, daemon) and HIDDEN not in frames_of(copy.pid)


def test_debuginfod_is_used_only_when_configured(processes, folder, debuginfod, monkeypatch):
    target = in_specimen(processes, shutil.copy(PROGRAMS / "linked.so", folder))
    with monkeypatch.context() as patch:
        patch.setenv("DEBUGINFOD_URLS", debuginfod)
        patch.setenv("DEBUGINFOD_CACHE_PATH", str(folder / "cache"))
        assert HIDDEN not in frames_of(target.pid)
        assert HIDDEN not in frames_of(target.pid, processes.daemon(folder))
    assert HIDDEN in frames_of(target.pid, configured_daemon(processes, folder, f'debuginfod = ["{debuginfod}"]'))


def test_a_debuginfod_that_is_down_costs_only_its_names(processes, folder, unused_port):
    daemon = configured_daemon(processes, folder, f'debuginfod = ["http://127.0.0.1:{unused_port}"]')
    target = in_specimen(processes, shutil.copy(PROGRAMS / "linked.so", folder))
    stacks = folded(capture(target.pid, "--socket", daemon.socket, seconds=0.1))
    assert all("enter" in function_names(stack) for stack in stacks) and stacks
    assert len(re.findall("download from debuginfod failed", notices())) == 1


def test_injection_unwinds_in_a_worker_or_not_at_all(processes, folder, root):
    without_setuid = ["setpriv", "--bounding-set=-setuid"]
    daemon = processes.daemon(folder, without_setuid)
    target = processes.python([*without_setuid, DEBIAN], SLEEPER)
    flags = ["--socket", daemon.socket, "--inject", "--no-native", "-d", "50ms", "-o", "capture.gpuprof"]
    assert "the worker that unwinds" in gpuprof("capture", "-p", target.pid, flags, status=3).stderr
    assert "gpuprof_agent" not in Path(f"/proc/{target.pid}/maps").read_text()
