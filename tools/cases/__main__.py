"""Scores gpuprof's first finding on the programs of tests/cases."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from cases.case import FOLDER, ROOT, Case, all_cases
from cases.fixture import write_fixture
from cases.job import Job

CACHE = Path(os.environ["GPUPROF_DEV_CACHE"])
BUILD = ROOT / "build"


def score(case: Case, scratch: Path, records: bool) -> tuple[str, str]:
    capture = Job(case, CACHE / "cases/bin/python", BUILD, scratch).record()
    if records and not case.trace:
        folders = {
            CACHE / "cases": "/env",
            CACHE / "torch": "/env",
            CACHE: "/opt",
            FOLDER: "/job",
            BUILD: "/opt/gpuprof",
            scratch: "/scratch",
        }
        write_fixture(capture, case.recorded, {str(old): new for old, new in folders.items()})
    report = subprocess.run([BUILD / "bin/gpuprof", "report", "--json", capture], capture_output=True, check=True)
    findings = json.loads(report.stdout)["findings"]
    return case.judge(findings), f"{findings[0]['kind']}: {findings[0]['text']}" if findings else ""


def main() -> int:
    parser = argparse.ArgumentParser("tools/score", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help="a name, or the beginning of names (default: all)")
    parser.add_argument("--record", action="store_true", help="keep each capture in tests/fixtures/cases")
    args = parser.parse_args()
    cases = [case for case in all_cases() if not args.names or case.name.startswith(tuple(args.names))]
    if not cases:
        parser.error(f"no case is called so; see {FOLDER}/*.toml")

    tally: Counter[str] = Counter()
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                verdict, detail = score(case, Path(scratch), args.record)
            except (RuntimeError, subprocess.SubprocessError) as error:
                verdict, detail = "failed", f"{error} {getattr(error, 'stderr', '')}"
        tally[verdict] += 1
        print(f"{verdict:7}{case.name:31} {detail}", flush=True)
    print(", ".join(f"{tally[verdict]} {verdict}" for verdict in ("right", "vague", "silent", "wrong", "failed")))
    return int(tally["right"] < len(cases))


sys.exit(main())
