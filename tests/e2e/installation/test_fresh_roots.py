"""Installations on a Debian that has nothing else, which show that no step and no dependency is missing."""

import shutil
import subprocess
from pathlib import Path

import pytest
from installations import (
    MinimalRoot,
    check_capture,
    kubernetes_objects,
    packages,
    pristine_root,
    run_without_timeout,
    start_cuda_job,
)
from support import DEBIAN, GPUPROF, ROOT, gpuprof, run

pytestmark = [pytest.mark.long, pytest.mark.alone, pytest.mark.timeout(5400), pytest.mark.usefixtures("root")]


def test_the_bundle(processes):
    debian = MinimalRoot()
    debian.install("python3")
    run("tar", "-C", debian.path / "opt", "--strip-components=1", "-xf", packages()["bundle"])
    check_capture(processes, start_cuda_job(processes, prefix=debian.prefix), "/opt/bin/gpuprof", debian.prefix)


def test_the_deb(processes):
    debian = MinimalRoot()
    debian.install("python3", "systemd", Path(shutil.copy(packages()["deb"], ".")).absolute())
    assert debian.run("systemd-analyze verify gpuprofd.service gpuprofd.socket 2>&1") == ""
    assert debian.run("systemctl is-enabled gpuprofd.socket gpuprofd.service").split() == ["enabled", "disabled"]

    daemon = processes.start(debian.prefix, "gpuprofd", stderr=subprocess.PIPE)
    assert "listening" in daemon.stderr.readline()
    job = start_cuda_job(processes, prefix=debian.prefix)
    check_capture(processes, job, "gpuprof", debian.prefix, ["--socket", "/run/gpuprofd.sock"])
    daemon.terminate()
    assert daemon.wait() == 0
    assert debian.run("dpkg --purge gpuprof >&2; find /etc /usr /var/lib -name '*gpuprof*'") == ""


def test_pip_installs_from_a_git_url(processes):
    run(DEBIAN, "-m", "venv", "venv")
    run_without_timeout("venv/bin/pip", "install", f"git+file://{ROOT}")
    check_capture(processes, start_cuda_job(processes), "venv/bin/gpuprof")


def test_the_image_serves_as_the_daemon_set_runs_it(processes, folder):
    def buildah(*arguments):
        storage = ["--root", folder / "images", "--runroot", folder / "images-run", "--storage-driver", "vfs"]
        return run_without_timeout("buildah", storage, arguments).strip()

    base = buildah("from", "scratch")
    buildah("add", base, pristine_root(), "/")
    buildah("commit", base, "minimal")
    flags = ["--isolation", "chroot", "--pull-never", "--build-arg", "BASE=minimal", "-t", "gpuprof"]
    buildah("build", flags, "-f", ROOT / "packaging/Dockerfile", packages()["bundle"].parent)
    image = MinimalRoot(Path(buildah("mount", buildah("from", "--pull-never", "gpuprof"))))

    objects = {item["kind"]: item for item in kubernetes_objects()}
    settings = image.path / "etc/gpuprof"
    for words in ["init"], ["server", "gpuprofd.gpuprof.svc", "--also", "127.0.0.1"], ["client", "admin"]:
        gpuprof("certs", words, "--dir", settings)
    (settings / "gpuprofd.toml").write_text(objects["ConfigMap"]["data"]["gpuprofd.toml"])
    (container,) = objects["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    kept = "".join(f",+{name.lower()}" for name in container["securityContext"]["capabilities"]["add"])

    network = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
    limits = ["setpriv", "--no-new-privs", f"--bounding-set=-all{kept}"]
    daemon = processes.start(network, image.prefix, limits, "/opt/gpuprof/bin/gpuprofd", stderr=subprocess.PIPE)
    assert "listening" in daemon.stderr.readline()
    client = ["--ca", settings / "ca.crt", "--cert", settings / "admin.crt", "--key", settings / "admin.key"]
    beside_it = ["nsenter", "--net", "-t", daemon.pid]
    check_capture(processes, start_cuda_job(processes), GPUPROF, beside_it, ["--hosts", "127.0.0.1", client])


def test_the_readmes_two_commands():
    debian = MinimalRoot()
    run("git", "clone", ROOT, debian.path / "root/gpuprof")
    assert "demo_job.py:" in debian.run("cd /root/gpuprof; tools/demo")
    print(debian.run("cd /root/gpuprof; tools/test"))
