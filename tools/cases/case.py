"""A case, and the verdict on gpuprof's findings for it."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "tests/cases"
RECORDED = ROOT / "tests/fixtures/cases"

Finding = dict[str, Any]


@dataclass
class Case:
    name: str
    group: str
    run: str = ""
    after: str = ""
    trace: str = ""
    install: str = ""
    ranks: int = 0
    kernel_us: int | None = None
    env: dict[str, str] = field(default_factory=dict)
    flags: str = ""
    seconds: float = 5
    from_start: bool = False
    kind: str | None = None
    rank: int | None = None
    mark: str = ""
    says: str = ""
    never: str = ""

    @property
    def recorded(self) -> Path:
        return FOLDER / self.trace if self.trace else RECORDED / f"{self.name}.gpuprof"

    def marked_lines(self) -> set[tuple[str, int]]:
        files = (FOLDER / self.install).rglob("*.py") if self.install else [FOLDER / self.run.split()[0]]
        return {
            (file.name, number)
            for file in files
            for number, line in enumerate(file.read_text().splitlines(), 1)
            if line.endswith(f"# {self.mark}")
        }

    def judge(self, findings: list[Finding]) -> str:
        if self.never and any(re.search(self.never, finding["text"], re.I) for finding in findings):
            return "wrong"
        if not findings:
            return "silent" if self.kind else "right"
        first = findings[0]
        if first["kind"] != self.kind or self.rank not in (None, first["rank"]):
            return "wrong"
        if self.mark and (Path(first["file"]).name, first["line"]) not in self.marked_lines():
            return "wrong"
        return "right" if re.search(self.says, first["text"], re.I) else "vague"


def all_cases() -> list[Case]:
    files = sorted(FOLDER.glob("*.toml"))
    return [Case(name, **keys) for file in files for name, keys in tomllib.loads(file.read_text()).items()]
