"""Every name in lib/frameworks exists in a wheel that is tested. A misspelt or outdated one would only match nothing."""

import bisect
import functools
import itertools
import mmap
import re
import sys
import sysconfig
from pathlib import Path

import interpreters
import pytest
from support import PROGRAMS, run

# No tested wheel has these.
ELSEWHERE = {
    "ROCm": r"hip|rccl|msccl|dma$",
    "vLLM and SGLang": r"cross_device_reduce_",
    "Ascend": r"hccl",
    "MPI": r"PMPI_",
    "DeepSpeed, which has no wheel": r"deepspeed/|DeepSpeedEngine",
    "Lightning, whose text is not searched": r"_forward_module",
    "Intel's and LLVM's OpenMP, as from conda": r"libi?omp",
    "jemalloc, tqdm and Rich": r"jemalloc|tqdm/|rich/",
    "CPython": r"<frozen ",
    "libuv, which the case of a blocked uvloop checks": r"uv_run",
    "always inlined, so only in builds with debug information": r"at::redispatch::",
    "PyTorch 2.11, which a long test checks": r"pt_nccl",
}


class Wheels:
    """What is installed in one environment."""

    def __init__(self, name, folder=None):
        (self.folder,) = interpreters.find(name).parents[1].glob("lib/python3*/site-packages")
        self.folder = folder or self.folder
        patterns = "torch/lib/libc10*.so", "torch/lib/libtorch_*.so", "nvidia/*/lib/lib[cn][uc][dc][al]*.so.*"
        self.libraries = sorted(
            (file for pattern in patterns for file in self.folder.glob(pattern)), key=lambda file: file.stat().st_size
        )

    def source(self, module):
        path = self.folder / module
        if module.partition("/")[0].removesuffix(".py") in sys.stdlib_module_names:
            path = Path(sysconfig.get_path("stdlib")) / module
        return "\n".join(
            file.read_text() for file in (path.rglob("*.py") if path.is_dir() else [path]) if file.exists()
        )

    @functools.cached_property
    def pytorch_source(self):
        return self.source("torch")

    @functools.cached_property
    def symbols(self):
        """Sorted, and without types as gpuprof spells them. No rule looks past the first hundred characters."""
        listed = 'for table in "" --dynamic; do nm $table --no-sort --format=just-symbols "$@"; done'
        script = f"{listed} | c++filt --no-params | cut -c1-100 | LC_ALL=C sort -u"
        return run("sh", "-c", script, "sh", self.libraries).stdout.splitlines()

    def has_symbol(self, prefix, part):
        rest = itertools.islice(self.symbols, bisect.bisect_left(self.symbols, prefix), None)
        return any(part in symbol for symbol in itertools.takewhile(lambda name: name.startswith(prefix), rest))

    def has_text(self, text):
        if text in self.pytorch_source:
            return True
        for library in self.libraries:
            with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
                if contents.find(text.encode()) >= 0:
                    return True
        return False

    def has(self, kind, first, second):
        match kind:
            case "module":
                return (self.folder / first).exists()
            case "function":
                return f"def {second}(" in self.source(first)
            case "function prefix":
                return f"def {second}" in self.source(first)
            case "attribute":
                return re.search(rf"^(def )?{second}\b", self.source(first.replace(".", "/") + ".py"), re.M)
            case "c10 export":
                return (
                    first
                    in run("nm", "--dynamic", "--defined-only", self.folder / "torch/lib/libc10.so").stdout.split()
                )
            case "library":
                return any(file.name.startswith(first) for file in self.libraries) or self.has_text(first)
            case "bundled library":
                return any(any(self.folder.glob(f"{folder}/{first}*")) for folder in ("torch/lib", "*.libs"))
            case "text":
                return self.has_text(first)
            case "method":
                return all(self.has_text(part) for part in second.split("."))
            case "frame":
                # A function's symbol, or else the name that PyTorch gives to an annotation.
                return self.has_symbol(first, second) or (not (first and second) and self.has_text(first or second))
        raise ValueError(kind)


@pytest.fixture(scope="module")
def torches():
    return [Wheels("torch"), Wheels("torch-2.1")]


@pytest.fixture(scope="module")
def is_in_a_wheel(torches):
    others = Wheels("frameworks")
    python = Wheels("frameworks", Path(sysconfig.get_path("stdlib")))

    def has(kind, first, second):
        if kind not in ("module", "function", "function prefix"):
            return any(wheels.has(kind, first, second) for wheels in torches)
        return any(wheels.has(kind, first, second) for wheels in [*torches, others, python])

    return has


def test_every_name_exists(is_in_a_wheel):
    names = [line.split("\t") for line in run(PROGRAMS / "framework_names").stdout.splitlines()]
    checked = [name for name in names if not any(re.match(where, name[1] or name[2]) for where in ELSEWHERE.values())]
    assert len(checked) > 0.85 * len(names) > 100
    missing = [name for name in checked if not is_in_a_wheel(*name)]
    assert not missing, missing


@pytest.mark.long
def test_the_names_of_releases_in_between():
    assert Wheels("torch-2.11").has("text", "pt_nccl", "")


@pytest.mark.parametrize(
    "name",
    [
        ("module", "torch/_dinamo/", ""),
        ("function", "torch/autograd/__init__.py", "backwar"),
        ("function prefix", "torch/cuda/", "synchronise"),
        ("attribute", "torch.autograd.profiler", "_is_profiler_on"),
        ("c10 export", "_ZN3c109alloc_cpuE", ""),
        ("method", "", "EngineBase.run_backwards"),
        ("text", "pt_autogradient", ""),
    ],
    ids=lambda name: name[0],
)
def test_a_misspelt_name_is_caught(is_in_a_wheel, name):
    assert not is_in_a_wheel(*name)


def test_a_misspelt_symbol_is_caught(torches):
    assert not torches[0].has("frame", "c10d::", "RecvWork::await")
