"""What PyTorch finds on this machine."""

import importlib.util
import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path


def describe() -> dict[str, str]:
    try:
        import torch  # type: ignore[import-not-found]
    except ImportError as error:
        return {"problem": f"{sys.executable} cannot import PyTorch ({error}); name one that can with --python"}
    if not torch.version.cuda:
        return {"problem": f"PyTorch {torch.__version__} was built without CUDA; name another with --python"}
    try:
        torch.cuda.init()
        names = [torch.cuda.get_device_name(i) for i in range(max(1, torch.cuda.device_count()))]
    except (RuntimeError, AssertionError) as error:
        return {"problem": f"there is no usable GPU: {error}\nIn a checkout, --simulated runs without one."}
    # A preloaded copy is the one in use.
    mapped = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    mapped += [line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    return {
        "GPU": ", ".join(f"{names.count(name)} x {name}" for name in sorted(set(names))),
        "CUDA": torch.version.cuda,
        "CUPTI": next((path for path in mapped if Path(path).name.startswith("libcupti")), ""),
        "PyTorch": str(torch.__version__),
        "Python": platform.python_version(),
    }


def why_no_triton() -> str:
    """Empty if Triton has what it needs. It compiles its launcher from C."""
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        return "Triton needs Python's headers"
    return ""
