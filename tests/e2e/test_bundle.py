"""The bundle of tools/package, unpacked outside the checkout."""

import os
import re
import signal
from pathlib import Path

import interpreters
import pytest
from gpu_support import Job, events_by_name
from support import DEBIAN, GPUPROF, ROOT, gpuprof_command, report, run, wait_until

# What Ubuntu 22.04 has.
NEWEST = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)}
SYSTEM_LIBRARIES = {"libc.so.6", "libm.so.6", "libstdc++.so.6", "libgcc_s.so.1"}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return Path(run(ROOT / "tools/package", tmp_path_factory.mktemp("dist")).stdout.strip())


@pytest.fixture(scope="module")
def bundle(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked").resolve()
    run("tar", "-C", folder, "-xf", archive)
    (top,) = folder.iterdir()
    return top


def test_its_name_and_size(archive, bundle):
    version = run(GPUPROF, "--version").stdout.split()[-1]
    assert archive.name == f"gpuprof-{version}-linux-x86_64.tar.gz" == f"{bundle.name}.tar.gz"
    assert archive.stat().st_size < 40_000_000
    assert (bundle / "share/doc/gpuprof/licenses/libssl3").exists()


def test_no_symbol_is_newer_than_ubuntu_22_04(bundle):
    files = [file for file in bundle.rglob("*") if file.is_file() and file.read_bytes()[:4] == b"\x7fELF"]
    assert {"gpuprof", "gpuprofd", "libgpuprof_agent.so"} < {file.name for file in files}
    symbols = run("objdump", "-T", files).stdout
    needed = set(re.findall(r"\b(GLIBC|GLIBCXX|CXXABI)_([\d.]+)\)? +(\S+)", symbols))
    assert {family for family, _, _ in needed} == set(NEWEST)
    assert [need for need in needed if tuple(map(int, need[1].split("."))) > NEWEST[need[0]]] == []


@pytest.mark.parametrize("file", ["bin/gpuprof", "bin/gpuprofd", "lib/libgpuprof_agent.so"])
def test_other_libraries_come_from_the_bundle(bundle, file):
    # Even where a job's environment names other copies.
    listing = run("ldd", bundle / file, env=os.environ | {"LD_LIBRARY_PATH": "/usr/lib/x86_64-linux-gnu"}).stdout
    found = dict(re.findall(r"(\S+) => (\S+)", listing))
    outside = {name for name, path in found.items() if not Path(path).resolve().is_relative_to(bundle)}
    assert "libc.so.6" in outside and outside <= SYSTEM_LIBRARIES


def test_it_injects_its_own_agent(bundle, processes):
    job, file = Job(processes, "inject"), Path("capture.gpuprof")
    flags = ["-p", job.pid, "--inject", "-d", "unlimited", "-o", file]
    profiler = processes.start(gpuprof_command("capture", *flags, binary=bundle / "bin/gpuprof"))
    wait_until(lambda: profiler.poll() is not None or (file.exists() and file.stat().st_size > 0))
    job.run("launch('bundled', count=100); synchronize()")
    profiler.send_signal(signal.SIGINT)
    assert profiler.wait() == 0
    assert events_by_name(report(file, "--by", "kernel")) == {"bundled": 100}
    assert run(bundle / "bin/gpuprof", "agent-path").stdout == f"{bundle}/lib/libgpuprof_agent.so\n"
    job.finish()


def test_its_libraries_stay_out_of_the_job(bundle):
    source = "import os; print(os.environ.get('LD_LIBRARY_PATH'), open('/proc/self/maps').read())"
    printed = run(gpuprof_command("run", "--", DEBIAN, "-c", source, binary=bundle / "bin/gpuprof")).stdout
    assert printed.startswith(f"{os.environ.get('LD_LIBRARY_PATH')} ")
    assert set(re.findall(rf"{re.escape(str(bundle))}/(\S+)", printed)) == {"lib/libgpuprof_agent.so"}


def test_its_check_starts_under_python_3_9(bundle):
    check = bundle / "bin/gpu-check"
    assert "cannot import PyTorch" in run(check, "--python", interpreters.find("conda-3.9"), status=1).stderr
    assert "needs a checkout" in run(check, "--simulated", status=2).stderr
