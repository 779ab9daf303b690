"""Runs clang-tidy on what the compiler is given, less generated code and the units that have passed as they are."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pass_record import PassRecord
from source_tree import INCLUDE, SourceTree


def sources_in(unit: Path, tree: SourceTree) -> list[str]:
    """Those of the checkout. A unity build's file stands for all that it includes."""
    files = map(Path, INCLUDE.findall(unit.read_text())) if unit.parent.name == "Unity" else [unit]
    return [name for file in files if (name := os.path.relpath(file.resolve(), tree.root.resolve())) in tree.texts]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("build", type=Path, help="holds compile_commands.json and the generated headers")
    parser.add_argument("--program", required=True, help="a clang-tidy")
    parser.add_argument("--record", type=Path, required=True, help="remembers which units have passed")
    arguments = parser.parse_args()
    tree = SourceTree(arguments.root)
    version = subprocess.run([arguments.program, "--version"], check=True, stdout=subprocess.PIPE, text=True).stdout
    record = PassRecord(arguments.record, tree, [version, (tree.root / ".clang-tidy").read_text()])

    # One file may be compiled in several ways, and clang-tidy then tries each.
    commands: dict[Path, str] = {}
    for entry in json.loads((arguments.build / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        commands[unit] = commands.get(unit, "") + entry["command"]
    sources = {unit: names for unit in commands if (names := sources_in(unit, tree))}
    digests = {unit: record.digest(names, commands[unit]) for unit, names in sources.items()}
    # The largest first, so that all cores end together.
    changed = [unit for unit in digests if digests[unit] not in record.passed]
    changed.sort(key=lambda unit: -len(sources[unit]))

    def problems(unit: Path) -> str:
        command = [arguments.program, "-p", str(arguments.build), "--quiet", str(unit)]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return f"clang-tidy fails on {unit}:\n{result.stdout}" if result.returncode else ""

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = {unit: text for unit, text in zip(changed, pool.map(problems, changed), strict=True) if text}
    record.save(digest for unit, digest in digests.items() if unit not in failures)
    print("".join(failures.values()), end="")
    print(f"clang-tidy checked {len(changed)} of {len(digests)} units; the rest had passed as they are")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
