"""The names of frames in Rust, Cython and generated code."""

import os
import re
import sys
from pathlib import Path

import interpreters
import pytest
from support import (
    DEBIAN,
    PROGRAMS,
    dump,
    folded,
    function_names,
    gpuprof,
    interrupt,
    is_subsequence,
    names,
    run,
    stack_of,
    wait_asleep,
    wait_for_samples,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("sampler")


def test_rust_names_are_whole(processes):
    target = processes.python(
        interpreters.find("tokenizers"),
        """
        import time
        from tokenizers import Tokenizer, models, normalizers
        class Slow:
            def normalize(self, text): print("ready", flush=True); time.sleep(1000)
        tokenizer = Tokenizer(models.WordLevel({"a": 0}, unk_token="a"))
        tokenizer.normalizer = normalizers.Normalizer.custom(Slow())
        tokenizer.encode("a")
        """,
    )
    wait_asleep(target.pid)
    frames = stack_of(dump(target.pid), target.pid)["frames"]
    rust = [frame["name"] for frame in frames if "tokenizers" in frame.get("library", "").rpartition("/")[2]]
    assert any(re.fullmatch(r"<tokenizers::\S+ as tokenizers::\S+::Normalizer>::normalize", name) for name in rust), (
        rust
    )
    assert any("PyTokenizer" in name and "encode" in name for name in rust), rust
    assert not any(re.search(r"^_[RZ]|\$|\.\.|^<>|::h[0-9a-f]{16}", name) for name in rust), rust


def test_cython_functions_have_their_python_names(processes):
    Path("pack").mkdir()
    Path("pack/__init__.py").touch()
    Path("pack/fast_io.pyx").write_text(
        "def first(then): return [load_data(then)]\n"
        "def other(): pass\n"
        "def load_data(then): return [Reader().read_all(then)]\n"
        "cdef class Reader:\n"
        "    def read_all(self, then): return [self.fill(then)]\n"
        "    cdef fill(self, then): return list(rows(then))\n"
        "def rows(then): yield then()\n"
    )
    cythonize = Path(sys.executable).with_name("cythonize")
    run(cythonize, "-3", "-i", "pack/fast_io.pyx", env={**os.environ, "CFLAGS": "-O0"})
    target = processes.python(
        DEBIAN,
        """
        import time, pack.fast_io
        def inner(): print("ready", flush=True); time.sleep(1000)
        pack.fast_io.first(inner)
        """,
    )
    wait_asleep(target.pid)
    frames = stack_of(dump(target.pid), target.pid)["frames"]
    functions = ["first", "load_data", "Reader.read_all", "Reader.fill", "generator"]
    assert [f["name"] for f in frames if "fast_io" in f.get("library", "") and not f["name"].startswith("__Pyx_")] == [
        f"pack.fast_io.{function}" for function in functions
    ]
    assert "__pyx_pf_4pack_7fast_io_4load_data" in names(stack_of(dump(target.pid, "--all-frames"), target.pid))


@pytest.fixture
def perf_maps():
    """Gives the path of a process's map, which is removed after the test."""
    paths = []
    yield lambda process: paths.append(Path(f"/tmp/perf-{process.pid}.map")) or paths[-1]
    for path in paths:
        path.unlink(missing_ok=True)


@pytest.mark.parametrize("name", interpreters.matrix(["pyenv-3.12", *(f"conda-3.{m}" for m in range(12, 16))]))
@pytest.mark.parametrize("leaf", ["native_spin", "native_sleep"])
def test_x_perf_changes_no_stack(processes, perf_maps, name, leaf):
    Path("job.py").write_text(
        "import ctypes\n"
        f"library, Callback = ctypes.CDLL('{PROGRAMS / 'libcallbacks.so'}'), ctypes.CFUNCTYPE(None)\n"
        "def deep(depth): deep(depth - 1) if depth else library.first_hop(Callback(middle))\n"
        "def middle(): library.second_hop(Callback(inner))\n"
        f"def inner(): print('ready', flush=True); library.{leaf}()\n"
        "deep(150)\n"
    )
    target = processes.ready(interpreters.find(name), "-X", "perf", "job.py")
    assert "py::inner:" in perf_maps(target).read_text()
    expected = ["<module>", *["deep"] * 151, "first_hop", "middle", "second_hop", "inner", leaf]
    file, profiler = "capture.gpuprof", processes.profiler(target.pid)
    wait_until(lambda: any(leaf in function_names(stack) for stack in folded(file)))
    interrupt(profiler)
    stacks = [stack for stack in folded(file) if leaf in function_names(stack)]
    for stack in stacks:
        assert [name for name in function_names(stack) if name in expected] == expected
        assert not [frame for frame in stack if frame.startswith("[") or frame.endswith("(generated code)")]
    whole = max(folded(file, "--all-frames"), key=len)
    assert is_subsequence(
        ["py::middle", "middle", "py::inner", "inner"], [n.split(":/")[0] for n in function_names(whole)]
    )


def test_onednn_names_its_kernels(processes, perf_maps):
    target = processes.python(
        interpreters.find("torch"),
        """
        import torch
        images, weights = torch.ones(16, 32, 64, 64), torch.ones(64, 32, 3, 3)
        torch.conv2d(images, weights); print("ready", flush=True)
        while True: torch.conv2d(images, weights)
        """,
        env={**os.environ, "ONEDNN_JIT_PROFILE": "2", "OMP_NUM_THREADS": "1"},
    )
    kernels = {line.split(" ", 2)[2] for line in perf_maps(target).read_text().splitlines()}
    processes.profiler(target.pid)

    def generated():
        return {stack[-1] for stack in folded("capture.gpuprof") if stack[-1].endswith("(generated code)")}

    assert set(function_names(wait_until(generated))) <= kernels


# CPython's JIT writes no map, so this names its code as another JIT would.
IN_GENERATED_CODE = """
    import os
    def loop(sizes):
        for size in sizes: os.read(0, size)
    print("ready", flush=True)
    loop([0] * 20000 + [1] * 9)
"""


class Generated:
    """A process that sleeps beneath generated code."""

    def __init__(self, processes, perf_maps):
        environment = {**os.environ, "PYTHON_JIT": "1"}
        self.process = processes.python(interpreters.find("conda-3.14"), IN_GENERATED_CODE, env=environment)
        self.map = perf_maps(self.process)
        wait_asleep(self.process.pid)

    def entries(self, name):
        maps = Path(f"/proc/{self.process.pid}/maps").read_text()
        ranges = re.findall(r"^(\w+)-(\w+) r-xp \w+ 00:00 0 *(?:\[anon:.*)?$", maps, re.MULTILINE)
        return b"".join(b"%s %x %s\n" % (a.encode(), int(b, 16) - int(a, 16), name) for a, b in ranges)

    def name(self):
        frames = stack_of(dump(self.process.pid), self.process.pid)["frames"]
        (name,) = (frame["name"] for frame in frames if frame["kind"] == "native" and not frame["library"])
        return name


def test_a_perf_map_names_generated_code(processes, perf_maps):
    job = Generated(processes, perf_maps)
    assert job.name() == "??"
    rubbish = b"\xff\0 x\n\nzz 1 a\n1\nffffffffffffffff ffff wraps\n" + b"9" * 100_000 + b"\n"
    job.map.write_bytes(job.entries(b"freed") + rubbish + job.entries(b"my kernel") + job.entries(b"unfinished")[:20])
    assert job.name() == "my kernel"

    job.map.write_bytes(job.entries(b"\x1b[2J\xff" + b"x" * 100_000))
    assert job.name() == "\x1b[2J\ufffd" + "x" * 1019
    assert "\x1b" not in gpuprof("dump", "-p", job.process.pid).stdout


def test_a_perf_map_is_followed_as_it_grows(processes, perf_maps):
    job = Generated(processes, perf_maps)
    job.map.write_bytes(job.entries(b"early"))
    processes.profiler(job.process.pid)

    def has_seen(name):
        return any(f"{name} (generated code)" in stack for stack in folded("capture.gpuprof"))

    wait_for_samples()
    assert has_seen("early")
    with job.map.open("ab") as file:
        file.write(job.entries(b"late"))
    job.process.stdin.write("x")
    job.process.stdin.flush()
    wait_until(lambda: has_seen("late"))


def test_a_perf_map_that_may_be_anothers_is_ignored(processes, perf_maps, root):
    job = Generated(processes, perf_maps)
    spoilers = {
        "another user's": lambda: os.chown(job.map, 65534, 65534),
        "anyone's to write": lambda: job.map.chmod(0o666),
        "older than the process": lambda: os.utime(job.map, (1, 1)),
        "a FIFO": lambda: (job.map.unlink(), os.mkfifo(job.map)),
    }
    for what, spoil in spoilers.items():
        job.map.write_bytes(job.entries(b"kernel"))
        assert job.name() == "kernel"
        spoil()
        assert job.name() == "??", what
        job.map.unlink()
