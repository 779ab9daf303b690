"""Runs one case, so that neither its failure nor its hang reaches the next."""

from __future__ import annotations

import contextlib
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gpu_check.findings import Failure, Findings, Skip
from gpu_check.known_bugs import KnownBug
from gpu_check.rig import Rig


@dataclass
class Case:
    name: str
    run: Callable[[Rig, Findings], None]
    timeout: float = 60
    known_bug: KnownBug | None = None


@dataclass
class Result:
    name: str
    status: str
    seconds: float
    values: dict[str, object]
    reasons: list[str]


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        steps = [f"{frame.name}: {frame.line}" for frame in traceback.extract_stack() if "/cases/" in frame.filename]
        raise Failure(", at ".join([f"no result within {seconds:g} s", *steps[-1:]]))

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def run_case(case: Case, rig: Rig, timeout: float | None) -> Result:
    found = Findings()
    skipped = []
    began = time.monotonic()
    rig.label = case.name
    try:
        with time_limit(timeout or case.timeout):
            case.run(rig, found)
        found.require(found.comparisons > 0, "the case compared nothing")
    except Skip as reason:
        skipped.append(str(reason))
    except Failure as reason:
        found.problems.append(str(reason))
    except Exception:
        found.problems.append(traceback.format_exc())
    rig.clean_up(keep_shared=not found.problems)
    status = "FAIL" if found.problems else "SKIP" if skipped else "PASS"
    if found.problems and case.known_bug and case.known_bug.explains(found.problems, rig.cupti_version):
        status = "KNOWN"
        found.problems.insert(0, case.known_bug.text)
    return Result(case.name, status, round(time.monotonic() - began, 1), found.values, found.problems + skipped)
