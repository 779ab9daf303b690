"""Checks that each C++ file compiles alone, since the unity build hides a missing #include.

Reading the same headers would take most of the time, so the slow ones are precompiled. The standard library and fmt
are given to every file, and any other header only to files that include it. A file that has passed is not compiled
again until it, or a header that it reaches, changes.
"""

import argparse
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pass_record import PassRecord
from source_tree import SourceTree, source_of

ALWAYS_PRECOMPILED = frozenset(["bits/stdc++.h", "fmt/format.h"])
SLOW_HEADER = re.compile(r"(CLI|catch2|grpcpp|nlohmann|spdlog|toml\+\+)/.*|simdjson\.h|.*\.pb\.h")
OWN_SLOW_HEADERS = frozenset(
    [
        "daemon/sampling/batch.h",
        "daemon/sampling/target/thread_set.h",
        "daemon/symbols/unwind/cfi_stepper.h",
        "lib/analysis/diagnosis.h",
        "lib/analysis/evidence/stack_facts.h",
        "lib/analysis/findings/finding.h",
        "lib/analysis/ranks/ranks.h",
        "lib/cpython/stack_reader.h",
        "lib/profile/profile.h",
    ]
)
# Precompiling headers costs about as much as reading them twice.
MIN_FILES_TO_PRECOMPILE = 3
# Some files are built against several releases of CUDA. They are checked against 13.0.
OTHER_CUDA_RELEASE = re.compile(r"/cuda-headers/(?!13\.0\b)")
OTHER_CPU = "aarch64" if platform.machine() == "x86_64" else "x86_64"


def flags_of_all_targets(build: Path) -> list[str]:
    """A precompiled header fits only one set of macros, so all files get the same."""
    flags: dict[str, None] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if not OTHER_CUDA_RELEASE.search(entry["command"]):
            words = shlex.split(entry["command"].replace(" -isystem ", " -isystem"))
            flags |= {word: None for word in words if word.startswith(("-D", "-I", "-isystem", "-std=c++"))}
    return list(flags)


class Compiler:
    def __init__(self, command: list[str], scratch: Path) -> None:
        self.command, self.scratch = command, scratch
        self.precompiled: dict[frozenset[str], Path] = {}

    def _command_for(self, headers: frozenset[str]) -> list[str]:
        """With the largest precompiled set that has nothing beyond `headers`."""
        best = max((known for known in self.precompiled if known <= headers), key=len, default=None)
        return [*self.command, "-include-pch", str(self.precompiled[best])] if best else self.command

    def precompile(self, headers: frozenset[str]) -> None:
        source = self.scratch / f"{len(self.precompiled)}.h"
        source.write_text("".join(f"#include <{name}>\n" for name in sorted(headers)))
        output = source.with_suffix(".pch")
        arguments = ["-fpch-instantiate-templates", "-x", "c++-header", str(source), "-o", str(output)]
        # An error in one of them is reported for the files that include it.
        if subprocess.run([*self._command_for(headers), *arguments], capture_output=True).returncode == 0:
            self.precompiled[headers] = output

    def errors(self, file: Path, headers: frozenset[str]) -> str:
        command = [*self._command_for(headers), "-fsyntax-only", "-x", "c++", str(file)]
        result = subprocess.run(command, stderr=subprocess.PIPE, text=True)
        return f"{file} does not compile alone:\n{result.stderr}" if result.returncode else ""


def files_to_compile(tree: SourceTree) -> list[str]:
    """A source that includes its own header first checks that header too."""
    names = (name for name in tree.texts if not name.startswith(f"lib/arch/{OTHER_CPU}"))
    return [name for name in names if tree.includes.get(source_of(name), [])[:1] != [name]]


def slow_headers_of(tree: SourceTree, name: str) -> frozenset[str]:
    """A source gets only those of our own that its header reaches, or they would hide what that header lacks."""
    first = tree.includes[name][:1]
    checked = first if first and source_of(first[0]) == name else [name]
    theirs = filter(SLOW_HEADER.fullmatch, tree.reached_from([name]))
    return ALWAYS_PRECOMPILED.union(theirs, OWN_SLOW_HEADERS & tree.reached_from(checked))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("build", type=Path, help="holds compile_commands.json and the generated headers")
    parser.add_argument("--compiler", required=True, help="a clang++")
    parser.add_argument("--record", type=Path, required=True, help="remembers which files have passed")
    arguments = parser.parse_args()
    tree = SourceTree(arguments.root)
    command = [arguments.compiler, "-w", *flags_of_all_targets(arguments.build)]

    record = PassRecord(arguments.record, tree, command)
    digests = {name: record.digest([name]) for name in files_to_compile(tree)}
    slow_headers = {name: slow_headers_of(tree, name) for name in digests if digests[name] not in record.passed}

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        compiler = Compiler(command, Path(scratch))
        for headers, count in sorted(Counter(slow_headers.values()).items(), key=lambda item: len(item[0])):
            if count >= MIN_FILES_TO_PRECOMPILE:
                compiler.precompile(headers)
        results = pool.map(lambda name: compiler.errors(tree.root / name, slow_headers[name]), slow_headers)
        failures = {name: errors for name, errors in zip(slow_headers, results, strict=True) if errors}

    record.save(digest for name, digest in digests.items() if name not in failures)
    print("".join(failures.values()), end="")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
