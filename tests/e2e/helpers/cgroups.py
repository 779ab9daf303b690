"""A cgroup for one process of a test."""

import os

import cgroup
from support import unavailable, wait_until


class Cgroup(cgroup.Cgroup):
    def __init__(self, controller, pid):
        super().__init__(controller, pid)
        if not os.access(self.mount / "cgroup.procs", os.W_OK):
            unavailable(f"needs to make a cgroup in {self.mount}")

    def freeze(self):
        if self.is_v2:
            (self.folder / "cgroup.freeze").write_text("1")
            wait_until(lambda: "frozen 1" in (self.folder / "cgroup.events").read_text())
        else:
            (self.folder / "freezer.state").write_text("FROZEN")
            wait_until(lambda: (self.folder / "freezer.state").read_text() == "FROZEN\n")
