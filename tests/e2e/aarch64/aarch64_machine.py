"""Runs end-to-end tests on aarch64 under QEMU: Debian's kernel and Python, and the cross-built bundle."""

import base64
import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

from support import BUILD, CACHE, ROOT, run, unavailable, words

PARTS = CACHE / "aarch64"
# Within the machine. The files of the first are those that it was given, and what the tests leave there comes back.
EXCHANGE, CHECKOUT = "exchange", "gpuprof"
RESULT = "RESULT "

INIT = f"""\
#!/usr/bin/python3
import base64, json, os, subprocess, termios
os.environ.update(PATH="/usr/bin:/usr/sbin", HOME="/root", LANG="C.UTF-8", CI="1", GPUPROF_DEV_CACHE="/cache")
for kind, folder in ("proc", "/proc"), ("sysfs", "/sys"), ("devtmpfs", "/dev"), ("tmpfs", "/dev/shm"), ("tmpfs", "/tmp"):
    os.makedirs(folder, exist_ok=True)
    subprocess.run(["mount", "-t", kind, kind, folder], check=True)
os.symlink("/proc/self/fd", "/dev/fd")
os.symlink("gcc", "/usr/bin/cc")
# As on Ubuntu.
with open("/proc/sys/kernel/yama/ptrace_scope", "w") as scope:
    scope.write("1")
pytest = ["python3", "-m", "pytest", "-v", "--color=no", "--tb=short", "-p", "no:cacheprovider", "--long"]
status = subprocess.run(pytest + json.load(open("/arguments.json")), cwd="/{CHECKOUT}").returncode
files = base64.b64encode(subprocess.check_output(["tar", "-c", "-C", "/{EXCHANGE}", "."])).decode()
print("\\n{RESULT}" + json.dumps([status, files]), flush=True)
termios.tcdrain(1)
"""


def append_to(archive, folder, *names):
    """The kernel unpacks one archive after another. Headers and archives of libraries would only take time."""
    script = """
        find "$@" \\( -path '*/torch/include' -o -path '*/torch/test' -o -path './usr/share/doc' -o -name 'libpython*.a' \\) \\
            -prune -o -print | cpio --quiet -o -H newc
    """
    subprocess.run(["sh", "-ec", script, "sh", *names], cwd=folder, stdout=archive, check=True)


def stage_checkout(checkout, bundle):
    for part in "tests/e2e", "tests/workloads", "tools", "lib/cpython/layout":
        shutil.copytree(ROOT / part, checkout / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", checkout)
    build = checkout / "build"
    build.mkdir()
    run("tar", "-xf", bundle, "-C", build, "--strip-components=1")
    (build / "lib/libgpuprof_agent.so").symlink_to("gpuprof/libgpuprof_agent.so")
    for part in "tests/programs", "tests/fakecuda":
        shutil.copytree(BUILD / "aarch64" / part, build / part, ignore=shutil.ignore_patterns("CMakeFiles"))


def run_tests(bundle, arguments, kernel="4k", environments=(), files=()):
    """Gives pytest the arguments there. Returns what it printed, and unpacks its files into the working directory."""
    if not (PARTS / "torch/requirements.txt").exists() or not (BUILD / "aarch64/tests").exists():
        unavailable("needs QEMU and the parts of an aarch64 machine, which tools/test --long installs")
    stage = Path("stage")
    stage_checkout(stage / CHECKOUT, bundle)
    (stage / EXCHANGE).mkdir()
    for file in files:
        shutil.copy(file, stage / EXCHANGE)
    (stage / "arguments.json").write_text(json.dumps(words(arguments)))
    (stage / "init").write_text(INIT)
    (stage / "init").chmod(0o755)
    (stage / "cache").mkdir()
    for name in environments:
        (stage / "cache" / name).symlink_to(f"/{name}")
    with open("initramfs.cpio", "wb") as archive:
        append_to(archive, PARTS / "guest", ".")
        append_to(archive, stage, ".")
        for name in environments:
            append_to(archive, PARTS, name)

    # The machine's clocks count instructions, so no timeout there depends on how busy this host is.
    machine = ["-M", "virt", "-cpu", "max,pauth-impdef=on", "-smp", 2, "-m", 4096, "-icount", "shift=1,sleep=off"]
    boot = ["-kernel", PARTS / f"kernel-{kernel}/vmlinuz", "-initrd", "initramfs.cpio", "-append", "quiet panic=-1"]
    # When init ends the kernel panics, and QEMU exits.
    command = words("qemu-system-aarch64", machine, boot, "-nic", "none", "-nographic", "-no-reboot")
    with open("console.txt", "w") as console:
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=console, check=True)
    printed, found, rest = Path("console.txt").read_text(errors="replace").partition(f"\n{RESULT}")
    assert found, printed
    status, packed = json.loads(rest.splitlines()[0])
    assert status == 0, printed
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(packed))) as returned:
        returned.extractall(EXCHANGE)
    return printed
