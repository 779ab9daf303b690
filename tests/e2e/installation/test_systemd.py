"""The shipped units, under a real systemd that is PID 1 of the test's own namespaces."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from gpu_support import AGENT, events_by_name
from installations import start_cuda_job
from support import (
    AS_NOBODY,
    DEBIAN,
    GPUPROF,
    GPUPROFD,
    ROOT,
    TIMEOUT,
    children_of,
    folded,
    report,
    run,
    unavailable,
    wait_until,
)
from tls_support import Authority

pytestmark = [pytest.mark.long, pytest.mark.alone]

SYSTEMD = Path("/lib/systemd/systemd")
AS_USER = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]

# None of the machine's units is loaded. These stand in for the ones that ours depends on.
UNITS = {
    **{f"{name}.target": "[Unit]\nDefaultDependencies=no" for name in ("basic", "shutdown", "sockets")},
    "sysinit.target": "[Unit]\nDefaultDependencies=no\nWants=systemd-journald.service\nAfter=systemd-journald.service",
    "multi-user.target": "[Unit]\nWants=sysinit.target sockets.target",
    "systemd-journald.service": "[Unit]\nDefaultDependencies=no\n[Service]\nType=notify\nStandardOutput=null\n"
    "ExecStart=/lib/systemd/systemd-journald",
}

# All that systemd can write is its own: the rest of the machine is read-only or hidden.
BOOT = """
    mkdir layers dev
    mount -t tmpfs none layers; mkdir layers/upper layers/work
    mount -t overlay none -o lowerdir=/etc,upperdir=layers/upper,workdir=layers/work /etc
    rm -rf /etc/machine-id /etc/systemd /etc/gpuprof; mkdir -p /etc/systemd/system
    tr -d - < /proc/sys/kernel/random/uuid > /etc/machine-id  # On a first boot, every unit is enabled.
    mount --bind etc /etc/systemd/system; mkdir /etc/gpuprof; mount --bind gpuprof /etc/gpuprof
    printf '[Journal]\\nAudit=\\nReadKMsg=no\\n' > /etc/systemd/journald.conf
    mount -t tmpfs -o mode=755 none dev; cp -a /dev/null /dev/zero /dev/random /dev/urandom dev
    mkdir dev/shm dev/pts; mount --move dev /dev
    mount --bind local /usr/local
    for folder in /run /var; do mount -t tmpfs -o mode=755 none $folder; done; mkdir /var/tmp /var/lib
    mount -t sysfs -o ro none /sys; mount -t cgroup2 none /sys/fs/cgroup
    mount --bind -o ro /proc/sys /proc/sys
    mount -t tmpfs none /tmp; mkdir $PWD; mount --no-canonicalize --bind . $PWD
    mount -o remount,bind,ro /
    exec env -i container=test SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/none \
        SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none /lib/systemd/systemd --unit=multi-user.target
"""


class Machine:
    def __init__(self, processes, folder, cgroup):
        for path, place in (GPUPROF, "bin"), (GPUPROFD, "bin"), (AGENT, "lib"):
            Path("local", place).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path("local", place))
        shutil.copytree(ROOT / "packaging/systemd", "etc")
        for name, text in UNITS.items():
            Path("etc", name).write_text(text + "\n")
        Path("etc/sockets.target.wants").mkdir()
        Path("etc/sockets.target.wants/gpuprofd.socket").symlink_to("../gpuprofd.socket")
        Path("gpuprof").mkdir()
        self.config = Path(shutil.copy(ROOT / "packaging/gpuprofd.toml", "gpuprof"))

        join = ["sh", "-ec", f'echo $$ > {cgroup}/cgroup.procs; exec "$@"', "sh"]
        boot = processes.start(join, "unshare", "-mpnuiC", "--kill-child", "--mount-proc", "sh", "-ec", BOOT)

        def has_booted():
            assert boot.poll() is None
            pids = children_of(boot.pid)
            return pids and Path(f"/proc/{pids[0]}/root/run/gpuprofd.sock").exists() and is_systemd(pids[0]) and pids[0]

        self.enter = ["nsenter", "-t", wait_until(has_booted), "-m", "-p", "-n", "-C", f"--wdns={folder}"]
        wait_until(lambda: self.show("ActiveState", "multi-user.target") == "active")

    def run(self, *command, **options):
        return run(self.enter, *command, **options)

    def show(self, name, unit="gpuprofd.service"):
        return self.run("systemctl", "show", "--value", "-p", name, unit).stdout.strip()

    def priority_of(self, text):
        """Of the daemon's line that has `text`, once the journal holds it."""

        def find():
            lines = self.run("journalctl", "-q", "-o", "json", "-t", "gpuprofd", status=None).stdout.splitlines()
            return [entry["PRIORITY"] for entry in map(json.loads, lines) if text in entry["MESSAGE"]]

        return int(wait_until(find)[0])


def is_systemd(pid):
    return Path(f"/proc/{pid}/comm").read_text() == "systemd\n"


@pytest.fixture
def machine(processes, folder, root):
    mounts = run("findmnt", "-n", "-t", "cgroup2", "-O", "rw", "-o", "TARGET", status=None).stdout.split()
    if not SYSTEMD.exists() or not mounts:
        unavailable("needs systemd, and a cgroup2 file system that it may write")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    cgroup = Path(mounts[0], own, folder.name)
    cgroup.mkdir()
    try:
        yield Machine(processes, folder, cgroup)
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
        for events in sorted(cgroup.rglob("cgroup.events"), key=lambda path: -len(path.parts)):
            events.parent.rmdir()


def test_the_units_are_valid(machine):
    units = [f"/etc/systemd/system/gpuprofd.{kind}" for kind in ("service", "socket")]
    verified = machine.run("env", "SYSTEMD_UNIT_PATH=/etc/systemd/system", "systemd-analyze", "verify", units)
    assert verified.stdout + verified.stderr == ""


@pytest.mark.parametrize("contained", [False, True])
def test_it_starts_on_demand_and_injects_into_another_users_job(processes, machine, contained):
    container = ["unshare", "-mpnf", "--mount-proc"] * contained
    job = start_cuda_job(processes, prefix=[machine.enter, container, AS_USER])
    pid = int(machine.run("pgrep", "-u", 1234).stdout)
    assert machine.show("ActiveState") == "inactive"

    gpuprof = "/usr/local/bin/gpuprof"
    assert "another user" in machine.run(AS_NOBODY, gpuprof, "dump", "-p", pid, status=1).stderr
    assert machine.show("StatusText") == "listening on /run/gpuprofd.sock"
    file = Path("job.gpuprof")
    flags = ["-p", pid, "--inject", "-d", "unlimited", "-o", file]
    profiler = processes.start(machine.enter, AS_USER, gpuprof, "capture", flags, stderr=subprocess.PIPE)
    wait_until(lambda: profiler.poll() is not None or (file.exists() and file.stat().st_size > 0))
    print(repr("launch()"), file=job.stdin, flush=True)
    job.stdout.readline()
    wait_until(lambda: report(file)["quality"]["samples"] > 0)
    machine.run("kill", "-INT", machine.run("pgrep", "-u", 1234, "-x", "gpuprof").stdout.strip())
    assert profiler.wait(TIMEOUT) == 0, profiler.stderr.read()

    assert events_by_name(report(file, "--by", "kernel")) == {"kernel": 1}
    assert any("(libc.so.6)" in frame for stack in folded(file) for frame in stack)
    assert machine.priority_of("uid 1234") == 6


def test_running_threads_are_stopped_and_unwound(processes, machine):
    processes.python(
        [*machine.enter, *AS_USER, DEBIAN],
        "import zlib\nprint('ready', flush=True)\nwhile True: zlib.compress(bytes(10**7))",
    )
    pid = int(machine.run("pgrep", "-u", 1234).stdout)
    wait_until(lambda: "deflate" in machine.run("/usr/local/bin/gpuprof", "dump", "-p", pid).stdout)


def test_reload_turns_tcp_on_and_fails_on_a_bad_file(machine):
    machine.run("sh", "-c", "ip link set lo up && systemctl start gpuprofd")
    pid = machine.show("MainPID")
    authority = Authority("gpuprof")
    authority.issue("server", "server", "--also", "127.0.0.1")
    good = machine.config.read_text().replace("enabled = false", "enabled = true")
    machine.config.write_text(good + "[[client]]\nname = 'admin'\nuser = 'root'\n")
    machine.run("systemctl", "reload", "gpuprofd")
    wait_until(lambda: ":1779 (TLS)" in machine.show("StatusText"))
    machine.run("/usr/local/bin/gpuprof", "ps", "--hosts", "127.0.0.1", authority.flags())

    machine.config.write_text("prot = 1")
    machine.run("systemctl", "reload", "gpuprofd", status=1)
    assert machine.priority_of("gpuprofd.toml:1") == 3
    machine.run("kill", "-HUP", pid)
    assert machine.priority_of("not reloaded") == 3
    assert machine.show("MainPID") == pid

    machine.run("systemctl", "stop", "gpuprofd.service")
    assert machine.show("Result") == "success"
    machine.run("test", "-S", "/run/gpuprofd.sock")


def test_the_watchdog_replaces_a_stuck_daemon(machine):
    Path("etc/gpuprofd.service.d").mkdir()
    Path("etc/gpuprofd.service.d/quick.conf").write_text("[Service]\nWatchdogSec=3\nTimeoutAbortSec=1\n")
    machine.run("sh", "-c", "systemctl daemon-reload && systemctl start gpuprofd")
    pid, signs = machine.show("MainPID"), set()
    wait_until(lambda: signs.add(machine.show("WatchdogTimestampMonotonic")) or len(signs) > 2)
    machine.run("kill", "-STOP", pid)
    wait_until(lambda: machine.show("MainPID") not in (pid, "0") and machine.show("ActiveState") == "active")


def test_a_tcp_socket_can_be_activated_too(machine):
    authority = Authority("gpuprof")
    authority.issue("server", "server", "--also", "127.0.0.1")
    machine.config.write_text("[tcp]\nenabled = true\n[[client]]\nname = 'admin'\nuser = 'root'\n")
    Path("etc/gpuprofd.socket.d").mkdir()
    Path("etc/gpuprofd.socket.d/tcp.conf").write_text("[Socket]\nListenStream=127.0.0.1:2000\n")
    machine.run("sh", "-c", "ip link set lo up && systemctl daemon-reload && systemctl restart gpuprofd.socket")
    machine.run("/usr/local/bin/gpuprof", "ps", "--hosts", "127.0.0.1:2000", authority.flags())
    assert machine.show("StatusText") == "listening on /run/gpuprofd.sock and 127.0.0.1:2000 (TLS)"
