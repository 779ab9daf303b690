"""The source files of a checkout, and what each includes."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


class SourceTree:
    """Paths are relative to the root, as they are in an #include."""

    def __init__(self, root: Path) -> None:
        command = ["git", "-C", str(root), "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        listed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split("\0")
        self.root = root
        self.files = sorted(name for name in set(listed) if (root / name).is_file())
        self.texts = {name: (root / name).read_text() for name in self.files if name.endswith((".cpp", ".h"))}
        self.includes: dict[str, list[str]] = {
            name: [self._resolve(included, name) for included in INCLUDE.findall(text)]
            for name, text in self.texts.items()
        }

    def _resolve(self, included: str, includer: str) -> str:
        beside = str(PurePosixPath(includer).parent / included)
        return beside if beside in self.texts else included

    def reached_from(self, names: Iterable[str]) -> set[str]:
        """What the files include, directly or through our own headers."""
        reached: set[str] = set()
        pending = list(names)
        while pending:
            new = set(self.includes.get(pending.pop(), [])) - reached
            reached |= new
            pending += new
        return reached


def source_of(header: str) -> str:
    return header.removesuffix(".h") + ".cpp"
