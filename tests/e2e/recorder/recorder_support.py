"""A daemon whose recorder is on, in a pid namespace where it sees only a test's own processes."""

import itertools
import json
import os
import signal
import textwrap
from pathlib import Path

from namespaces import Host
from support import DEBIAN, GPUPROF, GPUPROFD, children_of, gpuprof_command, report, run, wait_until
from tls_support import toml_table


class RecordedHost(Host):
    numbers = itertools.count()

    def __init__(self, processes, prefix=(), mount=None, extra="", **recorder):
        super().__init__(processes)
        self.processes, self.daemon_prefix, self.extra = processes, prefix, extra
        self.socket, self.state = Path("gpuprofd.sock").absolute(), Path("state").absolute()
        self.state.mkdir()
        if mount:
            self.run("mount", "-t", "tmpfs", "-o", mount, "none", self.state)
        self.rings = Path(f"/proc/{self.pid}/root{self.state}/recorder")
        self.configure(**{"enabled": True, "processes": "python", **recorder})
        self.start_daemon()

    def configure(self, **recorder):
        Path("gpuprofd.toml").write_text(toml_table("[recorder]", recorder) + self.extra)

    def start_daemon(self):
        flags = ["--socket", self.socket, "--state-dir", self.state, "--config", "gpuprofd.toml"]
        with open("gpuprofd.log", "w") as log:
            self.daemon = self.processes.start(self.prefix, self.daemon_prefix, GPUPROFD, flags, stderr=log)
        wait_until(lambda: "listening" in self.log() or self.daemon.poll() is not None)
        assert self.daemon.poll() is None, self.log()
        (self.daemon_pid,) = children_of(self.daemon.pid)

    def end_daemon(self, number=signal.SIGTERM):
        os.kill(self.daemon_pid, number)
        self.daemon.wait()

    def log(self):
        return Path("gpuprofd.log").read_text()

    def start(self, *command, prefix=(), **variables):
        """The command must print "ready" and its pid, which becomes `inner_pid`."""
        job = self.processes.start(self.prefix, prefix, "env", [f"{k}={v}" for k, v in variables.items()], *command)
        job.inner_pid = int(job.stdout.readline().split()[1])
        return job

    def python(self, source, python=DEBIAN, **options):
        script = Path(f"job{next(self.numbers)}.py").absolute()
        script.write_text(textwrap.dedent(source))
        return self.start(python, script, **options)

    def gpuprof(self, command, *arguments, prefix=(), binary=GPUPROF, **options):
        return run(
            self.prefix, prefix, gpuprof_command(command, "--socket", self.socket, arguments, binary=binary), **options
        )

    def past(self, *flags, **options):
        """The report, or None if the recorder has nothing."""
        file = f"past{next(self.numbers)}.gpuprof"
        result = self.gpuprof("capture", flags, "-o", file, status=None, **options)
        if result.returncode == 1 and "the recorder has nothing" in result.stderr:
            assert not Path(file).exists()
            return None
        assert result.returncode == 0, result.stderr
        return {**report(file, "--limit", 0), "file": file}

    def wait_for(self, job, function):
        """Until the job's past has that function."""

        def has_it():
            past = self.past("-p", job.inner_pid, "--last", "1h")
            return past and function in functions_in(past) and past

        return wait_until(has_it, pause=0.3)

    def incidents(self, *flags, **options):
        return json.loads(self.gpuprof("incidents", "--json", flags, **options).stdout)["incidents"]

    def disk_bytes(self):
        return int(run("du", "-sB1", self.rings, status=None).stdout.split()[0])


def functions_in(past):
    return {row["name"] for row in past["rows"]}
