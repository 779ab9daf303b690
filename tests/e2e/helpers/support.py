"""Starts targets and runs gpuprof as a user would."""

import contextlib
import json
import os
import platform
import signal
import subprocess
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("GPUPROF_TEST_BUILD") or ROOT / "build")
GPUPROF = BUILD / "bin/gpuprof"
GPUPROFD = Path(os.environ.get("GPUPROF_TEST_DAEMON") or BUILD / "bin/gpuprofd")
PROGRAMS = BUILD / "tests/programs"
WORKLOADS = ROOT / "tests/workloads"
FORMAT_1_CAPTURE = ROOT / "tests/fixtures/format-1.gpuprof"
TRACES = Path(os.environ.get("GPUPROF_TRACES") or ROOT.parent / "shared/traces")
CACHE = Path(os.environ.get("GPUPROF_DEV_CACHE") or Path.home() / ".cache/gpuprof-dev")
DEBIAN = Path("/usr/bin/python3")

# Generous, since only a hang should ever reach it.
TIMEOUT = 120

# Above the kernel's highest. A test of a refusal names it, so that it cannot reach a process if the refusal fails.
MISSING_PID = 2**22 + 1

DAEMON_FLAGS = {"--socket", "--hosts", "--hostfile", "--slurm-job", "--hostname"}

# What a test's captures are given unless they name a sampler. The fixtures `sampler` and `ptrace` set it.
SAMPLER_FLAGS = []

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

# So that the target is stopped or interrupted for much of the time.
HIGHEST_RATE = ["-r", 100_000, "--max-pause", 100]
SPINNER = """
    def spin():
        print("ready", flush=True)
        while True: pass
    spin()
"""
SLEEPER = """
    import time
    def nap():
        print("ready", flush=True); time.sleep(1000)
    nap()
"""


def unavailable(reason):
    """CI has everything, so there a missing requirement is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def syscall(name):
    """The system call that libc's function of that name makes on this CPU."""
    successors = {"epoll_wait": "epoll_pwait", "pause": "ppoll", "vfork": "clone"}
    return successors[name] if platform.machine() == "aarch64" else name


def trace(name):
    """One of HolisticTraceAnalysis's traces, which are not part of the project."""
    if not (TRACES / name).exists():
        unavailable(f"{TRACES / name} is missing; GPUPROF_TRACES names its folder")
    return TRACES / name


def words(*parts):
    return [word for part in parts for word in (words(*part) if isinstance(part, (list, tuple)) else [str(part)])]


def run(*command, status=0, **options):
    # It takes a real fork, in which grpcio starts its threads again. They abort when their descriptors are closed.
    assert "preexec_fn" not in options, "put a command such as prlimit in front instead"
    result = subprocess.run(words(*command), capture_output=True, text=True, timeout=TIMEOUT, **options)
    assert status is None or result.returncode == status, f"{result.stdout}\n{result.stderr}"
    return result


def gpuprof_command(command, *arguments, binary=GPUPROF):
    """Never uses a daemon that the test did not start."""
    arguments = words(*arguments)
    alone = command not in ("report", "export", "view", "diff", "certs", "agent-path") and not DAEMON_FLAGS & set(
        arguments
    )
    samples = command in ("capture", "run", "top") and "--sampler" not in arguments
    return words(binary, command, ["--no-daemon"] * alone, SAMPLER_FLAGS * samples, arguments)


def gpuprof(*arguments, **options):
    return run(gpuprof_command(*arguments), **options)


def capture(pid, *flags, seconds=0.5):
    gpuprof("capture", "-p", pid, "-d", seconds, "-o", "capture.gpuprof", *flags)
    return Path("capture.gpuprof")


def report(file, *flags):
    return json.loads(gpuprof("report", file, "--json", *flags).stdout)


def folded(file, *flags):
    """The value of each stack, as a tuple of frames."""
    lines = gpuprof("export", file, "-f", "folded", *flags).stdout.split("\n")[:-1]
    return {tuple(line.rpartition(" ")[0].split(";")): int(line.rpartition(" ")[2]) for line in lines}


def function_names(stack):
    return [frame.rpartition(" (")[0] or frame for frame in stack]


def dump(pid, *flags):
    return json.loads(gpuprof("dump", "-p", pid, "--json", *flags).stdout)


def stack_of(dumped, thread):
    """`thread` is a name or an id."""
    return next(s for s in dumped["stacks"] if any(thread in (t["name"], t["tid"]) for t in s["threads"]))


def names(stack, kind=None):
    return [frame["name"] for frame in stack["frames"] if kind in (None, frame["kind"])]


def is_subsequence(wanted, found):
    rest = iter(found)
    return all(item in rest for item in wanted)


def marked_line(workload, mark):
    lines = (WORKLOADS / workload).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))


def line_share(rows_report, workload, mark, key="total"):
    line = marked_line(workload, mark)
    rows = [row for row in rows_report["rows"] if row["file"].endswith(workload) and row["line"] == line]
    return max((row[key] for row in rows), default=0) / rows_report["total"]


def wait_until(condition, pause=0.01):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result


def status_of(pid, tid=None):
    text = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}


def wait_asleep(pid, tid=None):
    wait_until(lambda: status_of(pid, tid)["State"].startswith("S"))


def wait_still(*pids):
    """Until the main thread of each has slept through a quarter of a second, in the kernel's own account."""
    keys, seen = ("State", "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"), []

    def are_still():
        seen.append([[status_of(pid)[key] for key in keys] for pid in pids])
        return seen[-2:-1] == seen[-1:] and all(state.startswith("S") for state, *_ in seen[-1])

    wait_until(are_still, pause=0.25)


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Processes:
    """Each runs in a process group of its own, which ends with the test."""

    def __init__(self):
        self.started = []

    def start(self, *command, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "process_group": 0, **options}
        self.started.append(subprocess.Popen(words(*command), **options))
        return self.started[-1]

    def ready(self, *command, **options):
        process = self.start(*command, **options)
        assert process.stdout.readline().startswith("ready")
        return process

    def python(self, python, source, *arguments, **options):
        script = Path(f"script{len(self.started)}.py").absolute()
        script.write_text(textwrap.dedent(source))
        return self.ready(python, script, *arguments, **options)

    def profiler(self, pid, *flags, file="capture.gpuprof", binary=GPUPROF):
        """Returns once its window has begun."""
        Path(file).unlink(missing_ok=True)
        command = gpuprof_command("capture", "-p", pid, "-d", "unlimited", "-o", file, *flags, binary=binary)
        process = self.start(command, stderr=subprocess.PIPE)
        wait_until(lambda: process.poll() is not None or (Path(file).exists() and Path(file).stat().st_size > 0))
        return process

    def daemon(self, folder, prefix=(), binary=GPUPROFD):
        socket = folder / "gpuprofd.sock"
        process = self.start(
            prefix, binary, "--socket", socket, "--state-dir", folder / "state", stderr=subprocess.PIPE
        )
        assert "listening" in process.stderr.readline()
        process.socket = socket
        return process

    def end_all(self):
        for process in self.started:
            # Once it has been waited for, its id may be someone else's.
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        # Only now: one may be tracing another, and hold up its end.
        for process in self.started:
            process.wait()


def interrupt(profiler):
    """Ends a capture as Ctrl-C does, and returns what it printed."""
    profiler.send_signal(signal.SIGINT)
    output = profiler.communicate(timeout=TIMEOUT)
    assert profiler.returncode == 0, output
    return output


def wait_for_samples(file="capture.gpuprof"):
    wait_until(lambda: report(file)["quality"]["samples"] > 0)
