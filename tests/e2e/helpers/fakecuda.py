"""Runs programs on the stand-ins of tests/fakecuda, whose README lists the settings."""

import os

from support import BUILD

FOLDER = BUILD / "tests/fakecuda"

CUPTI_SONAMES = {
    "11.8": "libcupti.so.11.8",
    "12.9": "libcupti.so.12",
    "13.0": "libcupti.so.13",
    "13.5": "libcupti.so.13",
}


def cupti_library(release):
    return FOLDER / f"cupti-{release}" / CUPTI_SONAMES[release]


def nvml_prefix(faults):
    """Makes a daemon load the stand-in for NVML."""
    return ["env", f"LD_LIBRARY_PATH={FOLDER / 'nvml'}", f"FAKECUDA_FAULTS={faults}"]


def environment(cupti="13.0", **settings):
    """`devices=2` sets FAKECUDA_DEVICES, and so on. With `cupti=None`, no CUPTI is preloaded."""
    libraries = [FOLDER / "libfakecudart.so", FOLDER / "libcuda.so.1", FOLDER / "libfakenccl.so"]
    if cupti is not None:
        libraries.append(cupti_library(cupti))
    preload = " ".join([*map(str, libraries), *os.environ.get("LD_PRELOAD", "").split()])
    values = {name: int(value) if isinstance(value, bool) else value for name, value in settings.items()}
    return {
        **os.environ,
        "LD_PRELOAD": preload,
        **{f"FAKECUDA_{name.upper()}": str(value) for name, value in values.items()},
    }
