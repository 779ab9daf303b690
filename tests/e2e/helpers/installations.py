"""Places where gpuprof is installed: this machine outside the checkout, and minimal Debian roots."""

import functools
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import yaml
from gpu_support import events_by_name
from support import DEBIAN, PROGRAMS, ROOT, WORKLOADS, gpuprof_command, report, unavailable, wait_until, words

# How this machine reaches Debian's and Python's packages.
NETWORK_SETTINGS = [
    "/etc/apt/apt.conf.d",
    "/etc/hosts",
    "/etc/pip.conf",
    "/etc/resolv.conf",
    "/etc/ssl/certs/ca-certificates.crt",
    "/usr/local/share/ca-certificates",
]

# A chroot would not do: no user namespace can be made in one.
ENTER = """
    mount --bind "$0" "$0"; cd "$0"
    for folder in dev sys; do mount --rbind /$folder $folder; done
    mount -t proc none proc
    mkdir -p ".$OLDPWD"; mount --bind "$OLDPWD" ".$OLDPWD"
    pivot_root . mnt; umount --lazy /mnt; cd "$OLDPWD"
    exec env -u CI -u GPUPROF_DEV_CACHE -u PYENV_ROOT -u XDG_CACHE_HOME \
        PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 "$@"
"""


def run_without_timeout(*command, **options):
    """For builds and installations, which take longer than anything else may."""
    result = subprocess.run(words(*command), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory(prefix="gpuprof-installed-")


@functools.cache
def packages():
    if not shutil.which("micromamba"):
        unavailable("tools/package needs micromamba")
    paths = run_without_timeout(ROOT / "tools/package", Path(scratch().name, "dist")).split()
    return dict(zip(["bundle", "deb", "wheel"], map(Path, paths), strict=True))


@functools.cache
def pristine_root():
    path = Path(scratch().name, "pristine")
    run_without_timeout("debootstrap", "--variant=minbase", "bookworm", path)
    run_without_timeout("cp", "-rL", "--parents", [name for name in NETWORK_SETTINGS if Path(name).exists()], path)
    return path


class MinimalRoot:
    """The working directory is shared with it."""

    def __init__(self, path=None):
        self.path = path or Path(tempfile.mkdtemp(dir=scratch().name), "root")
        if not path:
            run_without_timeout("cp", "-a", pristine_root(), self.path)
        self.prefix = ["unshare", "--mount", "sh", "-ec", ENTER, self.path]

    def run(self, script):
        return run_without_timeout("unshare", "--pid", "--fork", self.prefix, "sh", "-ec", script)

    def install(self, *names):
        self.run(f"apt-get update; apt-get install -y --no-install-recommends {' '.join(words(names))}")


def start_cuda_job(processes, python=DEBIAN, prefix=()):
    """It takes nothing from the checkout."""
    for source in "libcuda.so.1", "cupti-13.0/libcupti.so.13":
        shutil.copy(PROGRAMS.parent / "fakecuda" / source, ".")
    shutil.copy(WORKLOADS / "fake_launcher.py", ".")
    libraries = f"LD_PRELOAD={Path('libcuda.so.1').absolute()} {Path('libcupti.so.13').absolute()}"
    return processes.ready(prefix, "env", libraries, python, "fake_launcher.py")


def check_capture(processes, job, binary, prefix=(), flags=()):
    """That `binary` samples the job, injects the agent, and gets its kernels."""
    file = Path("installed.gpuprof")
    flags = [flags, "-p", job.pid, "--inject", "-d", "unlimited", "-o", file]
    profiler = processes.start(prefix, gpuprof_command("capture", flags, binary=binary))
    wait_until(lambda: profiler.poll() is not None or (file.exists() and file.stat().st_size > 0))
    print(repr("launch('installed', count=100); synchronize()"), file=job.stdin, flush=True)
    job.stdout.readline()
    wait_until(lambda: profiler.poll() is not None or report(file)["quality"]["native_rooted"] > 0)
    profiler.send_signal(signal.SIGINT)
    assert profiler.wait() == 0
    assert events_by_name(report(file, "--by", "kernel")) == {"installed": 100}
    job.stdin.close()
    assert job.wait() == 0


def kubernetes_objects():
    documents = yaml.safe_load_all((ROOT / "packaging/kubernetes/gpuprofd.yaml").read_text())
    return [item for document in documents for item in document.get("items", [document])]
