"""The command line, and what it prints."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from gpu_check import machine
from gpu_check.cases import CASES
from gpu_check.findings import Failure
from gpu_check.rig import Rig
from gpu_check.runner import Result, run_case, time_limit

SIMULATED = "SIMULATED: this runs on stand-ins for CUDA, and shows nothing about a device."
# A first import of PyTorch from a network disk is that slow.
START_SECONDS = 180


def parse_arguments() -> argparse.Namespace:
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(
        prog="gpu-check", description="Checks gpuprof on this machine's GPU.", allow_abbrev=False
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"all by default: {', '.join(names)}")
    parser.add_argument("--python", default="python3", metavar="PATH", help="an interpreter that has PyTorch")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results, after each case")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the captures and logs in a new folder there")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="for each case, in place of its own limit")
    parser.add_argument("--simulated", action="store_true", help="use stand-ins for CUDA; needs a checkout")
    # The script that starts us knows where these are.
    parser.add_argument("--gpuprof", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--stand-ins", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.cases if name not in names]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(names)}")
    if arguments.simulated and arguments.stand_ins is None:
        parser.error("--simulated needs a checkout, since the bundle has no stand-ins for CUDA")
    if arguments.timeout is not None and not arguments.timeout > 0:
        parser.error("--timeout must be more than 0")
    return arguments


def show(result: Result) -> None:
    values = ", ".join(f"{label}: {value}" for label, value in result.values.items())
    print(f"{result.status} {result.name:<24}{result.seconds:5.1f} s  {values}".rstrip(), flush=True)
    for reason in result.reasons:
        print(textwrap.indent(reason, " " * 5), flush=True)


def check(arguments: argparse.Namespace, rig: Rig) -> int:
    if rig.simulated:
        print(SIMULATED)
    with time_limit(START_SECONDS):
        facts = machine.describe(rig)
    print("".join(f"{label:<9}{value}\n" for label, value in facts.items()), flush=True)

    results: list[Result] = []
    for case in CASES:
        if arguments.cases and case.name not in arguments.cases:
            continue
        results.append(run_case(case, rig, arguments.timeout))
        show(results[-1])
        if arguments.json:
            saved = {"simulated": rig.simulated, "machine": facts, "cases": list(map(dataclasses.asdict, results))}
            arguments.json.write_text(json.dumps(saved, indent=1) + "\n")

    count = [result.status for result in results].count
    print(f"\n{count('PASS')} passed, {count('FAIL')} failed, {count('SKIP')} skipped, {count('KNOWN')} known bugs")
    if rig.simulated:
        print(SIMULATED)
    return 1 if count("FAIL") else 0


def main() -> int:
    arguments = parse_arguments()
    # The jobs are in process groups of their own, so only we can end them.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        if not os.access(arguments.gpuprof, os.X_OK):
            raise Failure(f"{arguments.gpuprof} is missing; run tools/build, or use the bundle of tools/package")
        if arguments.json:
            arguments.json.write_text("")  # So that a bad path is found before the work is done.
        with tempfile.TemporaryDirectory(prefix="gpu-check-") as folder:
            if arguments.keep:
                arguments.keep.mkdir(parents=True, exist_ok=True)
                folder = tempfile.mkdtemp(prefix="gpu-check-", dir=arguments.keep)
            rig = Rig(arguments.gpuprof, arguments.python, Path(folder).resolve(), arguments.stand_ins)
            try:
                return check(arguments, rig)
            finally:
                rig.clean_up(keep_shared=False)
    except (Failure, OSError, subprocess.CalledProcessError) as reason:
        print(f"gpu-check: {reason}", file=sys.stderr)
        return 1
