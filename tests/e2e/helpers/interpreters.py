"""The interpreters that the tests run on."""

import os
from pathlib import Path

import pytest
from support import CACHE, DEBIAN, unavailable

PYENV = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")

ALL = [
    "debian",
    *(f"pyenv-3.{minor}" for minor in range(8, 14)),
    *(f"conda-3.{minor}" for minor in range(8, 16)),
    "conda-3.13t",
    "conda-3.14t",
]

# The oldest and the newest, static and shared, each form of frame (heap, 3.11's, 3.12's and tagged), and one without a GIL.
REPRESENTATIVE = ["pyenv-3.8", "debian", "pyenv-3.12", "conda-3.14t", "conda-3.15"]


def matrix(names=ALL):
    """As parameters of a test. Those that are not representative run only under --long."""
    return [pytest.param(name, marks=[] if name in REPRESENTATIVE else pytest.mark.long) for name in names]


def since(minor):
    return [name for name in ALL if name == "debian" or int(name.partition("3.")[2].rstrip("t")) >= minor]


def find(name):
    if name == "debian":
        return DEBIAN
    source, _, series = name.partition("-")
    if source == "pyenv":
        found = sorted(PYENV.glob(f"versions/{series}.*[0-9]/bin/python"))
        return found[-1] if found else unavailable(f"pyenv has no Python {series}")
    python = CACHE / name / "bin/python"
    return python if python.exists() else unavailable(f"{name} is not installed (conda-forge's need micromamba)")
