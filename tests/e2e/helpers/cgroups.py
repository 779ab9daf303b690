"""A cgroup for one process of a test, in version 1 where that has the controller, and else in version 2."""

import contextlib
import os
from pathlib import Path

from support import unavailable, wait_until

MOUNTS = Path("/sys/fs/cgroup")


class Cgroup:
    def __init__(self, controller, pid):
        self.pid = pid
        mount = MOUNTS / controller if (MOUNTS / controller).is_dir() else MOUNTS
        self.is_v2 = (mount / "cgroup.controllers").exists()
        self.mount, self.folder = mount, mount / f"gpuprof-test-{pid}"
        if not os.access(mount / "cgroup.procs", os.W_OK):
            unavailable(f"needs to make a cgroup in {mount}")

    def __enter__(self):
        self.folder.mkdir()
        (self.folder / "cgroup.procs").write_text(str(self.pid))
        return self

    def __exit__(self, *_):
        # That thaws it too.
        with contextlib.suppress(ProcessLookupError):
            (self.mount / "cgroup.procs").write_text(str(self.pid))
        self.folder.rmdir()

    def limit_memory(self, size):
        (self.folder / ("memory.max" if self.is_v2 else "memory.limit_in_bytes")).write_text(str(size))
        swap = self.folder / ("memory.swap.max" if self.is_v2 else "memory.swappiness")
        if swap.exists():
            swap.write_text("0")

    def limit_cpu(self, share):
        quota = round(100_000 * share)
        (self.folder / ("cpu.max" if self.is_v2 else "cpu.cfs_quota_us")).write_text(str(quota))

    def freeze(self):
        if self.is_v2:
            (self.folder / "cgroup.freeze").write_text("1")
            wait_until(lambda: "frozen 1" in (self.folder / "cgroup.events").read_text())
        else:
            (self.folder / "freezer.state").write_text("FROZEN")
            wait_until(lambda: (self.folder / "freezer.state").read_text() == "FROZEN\n")
