"""A cgroup for one process, in version 1 where that has the controller, and else in version 2."""

import contextlib
from pathlib import Path
from typing import Self

MOUNTS = Path("/sys/fs/cgroup")


class Cgroup:
    def __init__(self, controller: str, pid: int) -> None:
        self.pid = pid
        self.mount = MOUNTS / controller if (MOUNTS / controller).is_dir() else MOUNTS
        self.is_v2 = (self.mount / "cgroup.controllers").exists()
        self.folder = self.mount / f"gpuprof-test-{pid}"

    def __enter__(self) -> Self:
        self.folder.mkdir()
        (self.folder / "cgroup.procs").write_text(str(self.pid))
        return self

    def __exit__(self, *_: object) -> None:
        # That thaws it too.
        with contextlib.suppress(ProcessLookupError):
            (self.mount / "cgroup.procs").write_text(str(self.pid))
        self.folder.rmdir()

    def limit_memory(self, size: int) -> None:
        (self.folder / ("memory.max" if self.is_v2 else "memory.limit_in_bytes")).write_text(str(size))
        swap = self.folder / ("memory.swap.max" if self.is_v2 else "memory.swappiness")
        if swap.exists():
            swap.write_text("0")

    def limit_cpu(self, share: float) -> None:
        quota = round(100_000 * share)
        (self.folder / ("cpu.max" if self.is_v2 else "cpu.cfs_quota_us")).write_text(str(quota))
