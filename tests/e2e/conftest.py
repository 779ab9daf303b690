import os
import re
import shutil
import tempfile
from pathlib import Path

import interpreters
import pytest
import support
from support import GPUPROF, WORKLOADS, Processes, run, unavailable


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that are marked long")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    """The working directory. Other users can enter it, and its path is short enough for a socket."""
    with tempfile.TemporaryDirectory(prefix="gpuprof-test-", dir="/tmp") as name:
        os.chmod(name, 0o1777)
        monkeypatch.chdir(name)
        monkeypatch.setenv("TMPDIR", name)
        yield Path(name)


@pytest.fixture
def processes(folder):
    started = Processes()
    yield started
    started.end_all()


@pytest.fixture(params=interpreters.matrix())
def python(request):
    return interpreters.find(request.param)


@pytest.fixture
def torch_python(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(WORKLOADS / "site"))
    return interpreters.find("torch")


@pytest.fixture(scope="session")
def root():
    """For tests that switch users and make namespaces."""
    if os.geteuid() != 0 or run("unshare", "-mpfn", "--mount-proc", "true", status=None).returncode != 0:
        unavailable("needs root, with the right to make namespaces")


@pytest.fixture(scope="session")
def bpf():
    said = run(GPUPROF, "doctor", "--no-daemon", status=None).stdout
    if not re.search("^ok +BPF", said, re.MULTILINE):
        unavailable(f"needs the BPF sampler:\n{said}")


@pytest.fixture
def keep_apart():
    """Gives a thread a CPU on which nothing runs that the test starts later.

    BPF interrupts only a thread that is on a CPU. One that shares its CPU with the sampler is read while it waits.
    """
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        unavailable("needs two CPUs")

    def move(tid):
        os.sched_setaffinity(tid, {max(cpus)})
        os.sched_setaffinity(0, cpus - {max(cpus)})

    yield move
    os.sched_setaffinity(0, cpus)


@pytest.fixture
def ptrace(monkeypatch):
    """For tests of what a stop does."""
    monkeypatch.setattr(support, "SAMPLER_FLAGS", ["--sampler", "ptrace"])


@pytest.fixture(params=["auto", pytest.param("ptrace", marks=pytest.mark.long)])
def sampler(request, monkeypatch):
    """The one that users get, which for root is BPF; and under --long the other."""
    monkeypatch.setattr(support, "SAMPLER_FLAGS", ["--sampler", request.param])


@pytest.fixture
def public_gpuprof(folder, root):
    """A copy that other users can run, wherever the checkout is."""
    return Path(shutil.copy(GPUPROF, folder))
