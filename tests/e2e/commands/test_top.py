"""top in a real terminal, which is tmux, and without one."""

import os
import re
import shlex
import signal
from pathlib import Path

import pytest
from gpu_support import Job
from support import (
    DEBIAN,
    SPINNER,
    TIMEOUT,
    children_of,
    gpuprof,
    gpuprof_command,
    run,
    status_of,
    wait_until,
)

TWO_PHASES = """
    import signal, threading, time
    def 待つ(): time.sleep(1000)
    def parked(): time.sleep(1000)
    def second(*_):
        while True: time.sleep(1000)
    signal.signal(signal.SIGUSR1, second)
    threading.Thread(target=parked, daemon=True, name="a\\x1b]2;owned\\x07\\x1b[2J\\nb").start()
    print("ready", flush=True)
    待つ()
"""


class Terminal:
    """A tmux server of the test's own. Its shell has job control, and leaves the terminal's modes alone."""

    def __init__(self, processes):
        self.tmux = ["tmux", "-u", "-f", "/dev/null", "-S", Path("tmux.sock").absolute()]
        processes.start(self.tmux, "-D", env={**os.environ, "LC_ALL": "C.UTF-8"})
        wait_until(Path("tmux.sock").exists)
        wait_until(
            lambda: run(self.tmux, "-N", "new", "-d", "-x", 100, "-y", 30, "dash", "-i", status=None).returncode == 0
        )
        self.shell = int(self.ask("pane_pid"))
        self.modes = self.current_modes()

    def ask(self, variable):
        return run(self.tmux, "display", "-p", f"#{{{variable}}}").stdout.strip()

    def current_modes(self):
        return run("stty", "-g", "-F", self.ask("pane_tty")).stdout

    def press(self, *keys):
        run(self.tmux, "send-keys", *keys)

    def text(self):
        return run(self.tmux, "capture-pane", "-p").stdout

    def shows(self, pattern):
        return wait_until(lambda: re.search(pattern, self.text(), re.MULTILINE))

    def top(self, pid, *flags, prefix=""):
        self.press(prefix + shlex.join(gpuprof_command("top", "-p", pid, "--interval", "0.2", *flags)), "Enter")

    def status(self):
        wait_until(lambda: not children_of(self.shell))
        self.press("echo status $?", "Enter")
        return int(self.shows(r"status (\d+)$")[1])

    def is_sane(self):
        return (self.ask("alternate_on"), self.ask("cursor_flag"), self.current_modes()) == ("0", "1", self.modes)

    def close(self):
        # The pane is a session of its own, which the end of our process groups would not reach.
        for pid in children_of(self.shell):
            os.kill(pid, signal.SIGKILL)
        run(self.tmux, "kill-server")


@pytest.fixture
def terminal(processes):
    opened = Terminal(processes)
    yield opened
    opened.close()


def is_unharmed(target):
    status = status_of(target.pid)
    return target.poll() is None and status["TracerPid"] == "0" and status["State"][0] in "RS"


def test_views_and_keys(processes, terminal):
    target = processes.python(DEBIAN, TWO_PHASES)
    terminal.top(target.pid)
    terminal.shows(r"LINE\n.*%  待つ \(script\d.py:3\)$")
    wait_until(lambda: "parked" not in terminal.text())
    terminal.press("i")
    terminal.shows(r"%  parked \(")
    terminal.press("i", "s")
    terminal.shows(r"wall, by total$")
    terminal.press("2")
    terminal.shows(r"%  \w*sleep \(libc")
    terminal.press("Tab")
    terminal.shows("No operators")
    terminal.press("Right")
    terminal.shows("--inject")
    terminal.press("5")
    terminal.shows(re.escape(r"a\x1b]2;owned\x07\x1b[2J\x0ab: parked"))
    assert terminal.ask("pane_title") != "owned"
    terminal.press("1", "m")
    terminal.shows("cpu, by")
    terminal.press("?")
    terminal.shows("Pause the display")
    terminal.press("q")
    assert terminal.status() == 0 and terminal.is_sane() and is_unharmed(target)


def test_it_forgets_pauses_and_resizes(processes, terminal):
    target = processes.python(DEBIAN, TWO_PHASES)
    terminal.top(target.pid)
    terminal.shows(r"LINE\n.*待つ")
    terminal.press("Space")
    terminal.shows("PAUSED")
    paused = terminal.text()
    target.send_signal(signal.SIGUSR1)
    gpuprof("top", "-p", target.pid, "-d", 1, "--no-native")
    assert terminal.text() == paused
    terminal.press("Space")
    terminal.shows(r"^ +0\.0% +100\.0%  待つ")

    # The edge falls within a wide character.
    run(terminal.tmux, "resize-window", "-x", 20, "-y", 12)
    terminal.shows(r"(?s)%  待\n.*^q quit.*\n\Z")
    run(terminal.tmux, "resize-window", "-x", 1, "-y", 1)
    run(terminal.tmux, "resize-window", "-x", 120, "-y", 40)
    terminal.shows(r"(?s)%  待つ \(script\d.py:3\)\n.*space pause\n\Z")


@pytest.mark.parametrize("ending", ["ctrl-c", "sigterm", "exit"])
def test_every_ending_leaves_the_terminal_sane(processes, terminal, ending):
    target = processes.python(DEBIAN, SPINNER)
    terminal.top(target.pid)
    terminal.shows(r"%  spin \(")
    assert not terminal.is_sane()
    if ending == "ctrl-c":
        terminal.press("C-c")
    elif ending == "sigterm":
        os.kill(children_of(terminal.shell)[0], signal.SIGTERM)
    else:
        target.kill()
        terminal.shows("exited during the capture")
    assert terminal.status() == 0 and terminal.is_sane()
    assert ending == "exit" or is_unharmed(target)


def test_ctrl_z_and_a_hang_up(processes, terminal):
    target = processes.python(DEBIAN, SPINNER)
    terminal.top(target.pid, "-r", 1000)
    terminal.shows(r"%  spin \(")
    (top,) = children_of(terminal.shell)
    terminal.press("C-z")
    terminal.shows("Stopped")
    assert terminal.is_sane() and is_unharmed(target)
    terminal.press("fg", "Enter")
    terminal.shows("space pause")
    terminal.press("5")
    terminal.shows("GIL WAIT")
    os.kill(top, signal.SIGHUP)
    assert terminal.status() == 0 and terminal.is_sane() and is_unharmed(target)


def test_errors_and_unknown_terminals_get_plain_text(processes, terminal):
    target = processes.python(DEBIAN, SPINNER)
    terminal.top(target.pid, "--thread", "absent")
    assert terminal.shows("no thread matches absent") and terminal.status() == 1
    for name in ("unknown-terminal", "dumb"):
        terminal.press("clear", "Enter")
        wait_until(lambda: "status" not in terminal.text())
        terminal.top(target.pid, prefix=f"TERM={name} ")
        terminal.shows(r"LINE \(wall\)")
        assert terminal.is_sane()
        terminal.press("C-c")
        assert terminal.status() == 0


def test_frames_without_a_terminal(processes):
    target = processes.python(DEBIAN, TWO_PHASES)
    text = gpuprof("top", "-p", target.pid, "-d", 1).stdout
    assert "待つ (script0.py:3)" in text and "\x1b" not in text
    assert "does not show memory" in gpuprof("top", "-p", target.pid, "--metric", "live", status=2).stderr
    assert "no target" in gpuprof("top", status=2).stderr

    top = processes.start(gpuprof_command("top", "-p", target.pid, "--interval", "0.2"))
    assert top.stdout.readline().startswith(f"Process {target.pid}")
    top.stdout.close()
    assert top.wait(TIMEOUT) == 0


UNTIL_TOLD = """
import os, signal, sys, time
def wait():
    while not os.path.exists("go"): time.sleep(0.01)
print("blocked signals:", len(signal.pthread_sigmask(signal.SIG_BLOCK, [])), flush=True)
wait()
sys.exit(7)
"""


def test_it_starts_a_command_and_ends_with_its_status(processes):
    Path("job.py").write_text(UNTIL_TOLD)
    top = processes.start(gpuprof_command("top", "--interval", "0.2", "--full-filenames", "--", DEBIAN, "job.py"))
    assert any("wait (job.py:4)" in line for line in top.stdout)
    Path("go").touch()
    top.stdout.read()
    assert top.wait(TIMEOUT) == 7
    assert "cannot run nowhere" in gpuprof("top", "--", "nowhere", status=127).stderr
    assert "either processes or a command" in gpuprof("top", "-p", top.pid, "--", "true", status=2).stderr


def test_a_command_stays_off_the_screen_and_outlasts_it(terminal):
    Path("job.py").write_text(UNTIL_TOLD)
    terminal.press(shlex.join(gpuprof_command("top", "--interval", "0.2", "--", DEBIAN, "job.py")), "Enter")
    terminal.shows(r"%  wait \(job.py:4\)")
    terminal.press("q")
    terminal.shows("Waiting for .* to end")
    Path("go").touch()
    assert terminal.status() == 7
    assert Path(terminal.shows(r"output is in (\S+)")[1]).read_text() == "blocked signals: 0\n"


@pytest.mark.alone
def test_the_heading_has_the_first_finding(processes):
    source = """
        import gc
        kept = [[] for _ in range(300_000)]
        print("ready", flush=True)
        while True: gc.collect()
    """
    text = gpuprof("top", "-p", processes.python(DEBIAN, source).pid, "-d", 2).stdout
    heading = text.rpartition("\nLast ")[2].splitlines()[1]
    assert heading.startswith("gc: ") and "script0.py:5" in heading


def test_kernels_through_a_daemon(processes, folder):
    job = Job(processes)
    job.begin("""
        import time
        while True: launch("busy_kernel", microseconds=2000); time.sleep(0.01)
    """)
    top = processes.start(gpuprof_command("top", "-p", job.pid, "--socket", processes.daemon(folder).socket))
    text = ""
    while not (busy := re.search(r"(?s)GPU 0: ([1-9][\d.]*)% busy.*%  *\d+  busy_kernel", text)):
        text += (line := top.stdout.readline())
        assert line
    # The job launches for a fifth of its time at most.
    assert float(busy[1]) < 80
