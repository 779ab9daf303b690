"""Whether a job gets faster by following gpuprof's advice."""

import dataclasses
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cases.case import Case, all_cases
from cases.job import Job
from profilers import CACHE, ROOT

SECONDS = 4


def steps_a_second(case: Case) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(case, CACHE / "cases/bin/python", ROOT / "build", Path(scratch))
        with job.started():
            before, began = job.log.read_text().count("step\n"), time.monotonic()
            time.sleep(SECONDS)
            return (job.log.read_text().count("step\n") - before) / (time.monotonic() - began)


def speedups() -> Iterator[tuple[Case, float]]:
    """For each case that has a program after the advice, how many times as fast that is."""
    for case in all_cases():
        if case.after:
            yield case, steps_a_second(dataclasses.replace(case, run=case.after)) / steps_a_second(case)
