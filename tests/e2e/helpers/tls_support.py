"""Certificates, and daemons that listen on TCP."""

import itertools
import json
import re
import signal
from pathlib import Path

from support import CACHE, GPUPROFD, gpuprof, gpuprof_command, run, unavailable, wait_until


def grpcurl(*arguments, **options):
    program = CACHE / "grpcurl/bin/grpcurl"
    if not program.exists():
        unavailable(f"{program} is missing")
    return run(program, *arguments, **options)


def shifted_clock(offset):
    """A command prefix that moves the wall clock, by "-2d" for example."""
    library = Path("/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1")
    if not library.exists():
        unavailable(f"{library} is missing")
    return ["env", f"LD_PRELOAD={library}", f"FAKETIME={offset}"]


class Authority:
    """A folder made by `gpuprof certs`."""

    def __init__(self, folder="certs"):
        self.folder = Path(folder).absolute()
        self.ca = self.folder / "ca.crt"
        gpuprof("certs", "init", "--dir", self.folder)

    def issue(self, kind, *arguments, prefix=()):
        return run(prefix, gpuprof_command("certs", kind, *arguments, "--dir", self.folder))

    def files(self, kind, name):
        """The certificate and the key, which are made if they are missing."""
        if not (self.folder / f"{name}.crt").exists():
            self.issue(kind, name)
        return self.folder / f"{name}.crt", self.folder / f"{name}.key"

    def flags(self, client="admin"):
        certificate, key = self.files("client", client)
        return ["--ca", self.ca, "--cert", certificate, "--key", key]


def toml_table(heading, values):
    return heading + "\n" + "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in values.items())


class TlsDaemon:
    """gpuprofd on `address`, with the certificate `name`, which is the address unless given.

    `clients` maps a certificate's name to the rest of its [[client]] table, and `extra` is more TOML.
    The command `prefix` must end by executing the daemon, if reload() is to reach it.
    """

    ADMIN = {"admin": {"user": "root", "inject": True}}  # noqa: RUF012
    numbers = itertools.count()

    def __init__(
        self, processes, authority, address="127.0.0.1", port=0, *, name=None, clients=ADMIN, extra="", prefix=()
    ):
        self.folder = Path(f"daemon{next(self.numbers)}").absolute()
        self.folder.mkdir()
        self.socket, self.config = self.folder / "gpuprofd.sock", self.folder / "gpuprofd.toml"
        certificate, key = authority.files("server", name or address)
        self.tcp = {"enabled": True, "address": address, "port": port}
        self.tcp |= {"ca": authority.ca, "certificate": certificate, "key": key}
        self.clients, self.extra = dict(clients), extra
        self.write_config()
        with (self.folder / "log").open("w") as log:
            self.process = processes.start(prefix, GPUPROFD, "--config", self.config, stderr=log)
        wait_until(lambda: " (TLS)" in self.log() or self.process.poll() is not None)
        assert " (TLS)" in self.log(), self.log()
        self.pid = self.process.pid

    @property
    def host(self):
        """ADDRESS:PORT, as --hosts and gRPC take it."""
        return re.findall(r"(\S+) \(TLS\)", self.log())[-1]

    @property
    def port(self):
        return int(self.host.rpartition(":")[2])

    def log(self):
        return (self.folder / "log").read_text()

    def write_config(self):
        tables = [toml_table("[[client]]", {"name": name, **rest}) for name, rest in self.clients.items()]
        top = 'socket = "gpuprofd.sock"\nstate_dir = "state"'
        self.config.write_text("\n".join([top, self.extra, toml_table("[tcp]", self.tcp), *tables]))

    def reload(self):
        """Applies changes to `tcp`, `clients` and `extra`. Returns what the daemon logged meanwhile."""
        self.write_config()
        seen = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded" in self.log()[seen:])
        return self.log()[seen:]
