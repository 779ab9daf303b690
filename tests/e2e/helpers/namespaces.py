"""Hosts on one machine: each has its own network, pid and mount namespaces, and a bridge joins them."""

from pathlib import Path

from support import children_of, run, wait_until


class Host:
    def __init__(self, processes, monotonic_shift=0):
        clock = ["--time", "--monotonic", monotonic_shift] if monotonic_shift else []
        holder = processes.ready(
            "unshare", "-nmpuf", "--mount-proc", clock, "sh", "-c", "echo ready; exec sleep infinity"
        )
        self.pid = wait_until(lambda: children_of(holder.pid))[0]
        self.monotonic_shift = monotonic_shift
        self.prefix = ["nsenter", "-t", self.pid, "-n", "-m", "-p", "-u", *["-T"] * bool(clock), f"--wd={Path.cwd()}"]
        self.run("ip", "link", "set", "lo", "up")

    def run(self, *command, **options):
        return run(self.prefix, *command, **options)

    def set_names(self, text):
        """Its own /etc/hosts."""
        file = Path(f"hosts-{self.pid}").absolute()
        file.write_text("127.0.0.1 localhost\n" + text)
        self.run("mount", "--bind", file, "/etc/hosts")


class Network:
    """`hub` is where the user sits."""

    def __init__(self, processes):
        self.processes, self.hosts = processes, []
        self.hub = Host(processes)
        self.hub.run("sh", "-c", "ip link add hub up type bridge && ip address add 10.77.0.254/24 dev hub")

    def add(self, **options):
        host = Host(self.processes, **options)
        self.hosts.append(host)
        host.address, host.cable = f"10.77.0.{len(self.hosts)}", f"cable{len(self.hosts)}"
        # Outside the hub's pid namespace, where the host's pid would mean nothing.
        ip = ["nsenter", "-t", self.hub.pid, "-n", "ip", "link"]
        run(ip, "add", host.cable, "up", "master", "hub", "type", "veth", "peer", "eth0", "netns", host.pid)
        host.run("sh", "-c", f"ip address add {host.address}/24 dev eth0 && ip link set eth0 up")
        return host

    def plug(self, host, state):
        self.hub.run("ip", "link", "set", host.cable, state)
