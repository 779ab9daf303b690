"""Runs a Python script on Debian's kernel, under QEMU."""

import re
import shutil
import textwrap
from pathlib import Path

from support import CACHE, DEBIAN, run, unavailable

START = """\
#!/usr/bin/python3
import ctypes, os
libc = ctypes.CDLL(None)
for kind, folder in (b"proc", b"/proc"), (b"sysfs", b"/sys"), (b"devtmpfs", b"/dev"):
    os.makedirs(folder, exist_ok=True)
    libc.mount(kind, folder, kind, 0, None)
os.mkdir("/tmp")
"""


def run_as_init(script, files):
    """Returns what it printed. `files` are by their paths in the machine, and programs get their libraries."""
    kernel = CACHE / "debian-kernel/vmlinuz"
    if not kernel.exists() or not shutil.which("qemu-system-x86_64"):
        unavailable("needs QEMU and Debian's kernel, which tools/test --long installs")
    root = Path("initramfs")
    library = Path(run(DEBIAN, "-c", "import os; print(os.path.dirname(os.__file__))").stdout.strip())
    shutil.copytree(
        library,
        root / library.relative_to("/"),
        ignore=shutil.ignore_patterns("test", "config-*"),
        ignore_dangling_symlinks=True,
    )
    files = {str(DEBIAN): DEBIAN, **files}
    linked = run("ldd", *files.values(), *library.glob("lib-dynload/_ctypes.*"), status=None).stdout
    for inside, outside in (files | {path: path for path in re.findall(r"(/\S+) \(0x", linked)}).items():
        (root / inside[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(outside, root / inside[1:])
    # When it ends the kernel panics, and QEMU exits.
    (root / "init").write_text(START + textwrap.dedent(script))
    (root / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio --quiet -o -H newc >../initramfs.cpio", cwd=root)
    machine = ["-accel", "tcg", "-cpu", "max", "-smp", 2, "-m", 1024, "-nic", "none", "-nographic", "-no-reboot"]
    boot = ["-kernel", kernel, "-initrd", "initramfs.cpio", "-append", "console=ttyS0 quiet panic=-1"]
    return run("qemu-system-x86_64", machine, boot, input="", errors="replace").stdout
