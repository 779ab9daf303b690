"""Checks the direction of includes, that no header is dead, and that no folder is crowded."""

import argparse
import graphlib
import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from source_tree import SourceTree, source_of

MAX_FILES_IN_FOLDER = 16
SOURCE_SUFFIXES = (".cpp", ".h", ".js", ".proto", ".py")

MAY_INCLUDE = {
    "lib": [],
    "agent": ["lib"],
    "daemon": ["lib"],
    "cli": ["daemon", "lib"],
    "tests": ["agent", "cli", "daemon", "lib"],
}

# A folder's parts are its subfolders and its own files. In these folders, a part may include only the parts before it,
# where "." stands for all of the folder's own files. In any other, the parts may not form a cycle.
ORDER = {
    "lib": "base arch os control cpython capture frameworks profile analysis report".split(),
    "daemon": (
        "notices symbols discovery models sampling compile distributed recording devices usage owners progress agents "
        "store incidents service server ."
    ).split(),
    "lib/analysis": (
        "query evidence findings usage devices time memory deadlocks collectives ranks alarms diff ."
    ).split(),
    "lib/report": ". words findings text json incidents export viewer".split(),
}


def fork(includer: str, included: str) -> tuple[str, str, str]:
    """The innermost folder that holds both files, and the part of it that holds each."""
    ours, theirs = includer.split("/"), included.split("/")
    depth = 0
    while depth < len(ours) - 1 and ours[depth] == theirs[depth]:
        depth += 1
    return "/".join(ours[:depth]), ours[depth], theirs[depth]


def is_in_order(order: list[str], ours: str, theirs: str) -> bool:
    ours, theirs = ("." if part.endswith(SOURCE_SUFFIXES) else part for part in (ours, theirs))
    return ours in order and theirs in order[: order.index(ours) + 1]


def wrong_includes(tree: SourceTree) -> Iterator[str]:
    # By folder, part and included part: one include that shows it.
    examples: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for includer, names in tree.includes.items():
        for included in (name for name in names if name in tree.texts):
            folder, ours, theirs = fork(includer, included)
            if ours == theirs:
                continue
            example = f"{includer} includes {included}"
            if not folder:
                if theirs not in MAY_INCLUDE.get(ours, []):
                    yield f"{example}, but {ours} may not use {theirs}"
            elif order := ORDER.get(folder):
                if not is_in_order(order, ours, theirs):
                    yield f"{example}, against the order of {folder}: {', '.join(order)}"
            else:
                examples[folder][ours].setdefault(theirs, example)

    for folder, graph in examples.items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            steps = [graph[ours][theirs] for theirs, ours in itertools.pairwise(error.args[1])]
            yield f"the parts of {folder} form a cycle: {'; '.join(steps)}"


def dead_headers(tree: SourceTree) -> Iterator[str]:
    """A header lives if a source other than its own reaches it. Tests keep only the tests' headers alive."""
    alive = {
        header
        for source in tree.texts
        if source.endswith(".cpp")
        for header in tree.reached_from([source])
        if source_of(header) != source and (header.startswith("tests/") or not source.startswith("tests/"))
    }
    for name in tree.texts:
        if name.endswith(".h") and name not in alive:
            yield f"{name} is dead: nothing uses it, apart from its own source and the tests"


def crowded_folders(tree: SourceTree) -> Iterator[str]:
    counts = Counter(PurePosixPath(name).parent for name in tree.files if name.endswith(SOURCE_SUFFIXES))
    for folder, count in counts.items():
        if count > MAX_FILES_IN_FOLDER:
            yield f"{folder} has {count} source files, and the limit is {MAX_FILES_IN_FOLDER}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    tree = SourceTree(parser.parse_args().root)
    problems = [*wrong_includes(tree), *dead_headers(tree), *crowded_folders(tree)]
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
