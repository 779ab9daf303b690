"""Remembers what has passed a slow check, so that it is checked again only once it has changed."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from source_tree import SourceTree


class PassRecord:
    """`settings` is all else that the check's result depends on."""

    def __init__(self, file: Path, tree: SourceTree, settings: Iterable[str]) -> None:
        self.file, self.tree = file, tree
        self.passed = set(file.read_text().split()) if file.exists() else set()
        # Headers are generated from the schemas, and no SourceTree follows an .inc.
        inputs = [(tree.root / name).read_text() for name in tree.files if name.endswith((".proto", ".inc"))]
        self.salt = "\0".join([*settings, *inputs])

    def digest(self, sources: list[str], command: str = "") -> str:
        """Of the sources and the headers that they reach. Checkouts in different folders get the same."""
        names = [*sources, *sorted(self.tree.reached_from(sources))]
        parts = [self.salt, command, *names, *(self.tree.texts.get(name, "") for name in names)]
        return hashlib.sha256("\0".join(parts).replace(str(self.tree.root.resolve()), "").encode()).hexdigest()

    def save(self, digests: Iterable[str]) -> None:
        self.file.write_text("".join(f"{digest}\n" for digest in digests))
