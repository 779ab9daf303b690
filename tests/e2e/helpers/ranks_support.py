"""Starts the jobs of tests/workloads/distributed."""

import os

import interpreters
import pytest
from gpu_support import environment
from support import WORKLOADS

LEGACY_NCCL = {"TORCH_DIST_USE_NCCL2": "0"}


def start_ranks(processes, script, *arguments, backend="gloo", torch="torch", variables=None, **settings):
    """Returns the ranks' pids, with commas between."""
    base = environment(None, devices=8, **settings) if backend == "nccl" else dict(os.environ)
    job = processes.start(
        interpreters.find(torch), WORKLOADS / "distributed" / script, arguments, env=base | (variables or {})
    )
    state, pids = job.stdout.readline().split()
    assert state == "ready"
    return pids


def case(*values, quick=False):
    return pytest.param(*values, marks=[] if quick else pytest.mark.long)
