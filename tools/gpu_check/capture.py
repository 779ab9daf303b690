"""Reads a capture through `gpuprof report`."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any

from gpu_check.findings import Failure, Findings
from gpu_check.remote import JOB_FOLDER

# The agent says this, by design, wherever it is not sure that detaching is safe.
STAYS_ATTACHED = "CUPTI stays attached"
OLD_CUDA = f"{STAYS_ATTACHED}: before CUDA 12.6"
CAPTURED_AT = "[captured at]"


def marked_frame(mark: str) -> str:
    """How the frame ends whose line in job/ has the comment `mark`."""
    (frame,) = (
        f"{file.name}:{number})"
        for file in JOB_FOLDER.glob("*.py")
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if line.endswith(f"# {mark}")
    )
    return frame


class Capture:
    def __init__(self, gpuprof: str, file: Path) -> None:
        self.gpuprof = gpuprof
        self.file = file
        self.interrupted_at = 0.0
        self._reports: dict[tuple[str, ...], Any] = {}

    def report(self, *flags: str, metric: str = "gpu", by: str = "stack") -> Any:
        command = (
            self.gpuprof,
            "report",
            str(self.file),
            "--json",
            "--limit=0",
            "--metric",
            metric,
            "--by",
            by,
            *flags,
        )
        if command not in self._reports:
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                raise Failure(f"gpuprof report failed: {result.stderr.strip()}")
            self._reports[command] = json.loads(result.stdout)
        return self._reports[command]

    def rows(self, mark: str, *flags: str, metric: str = "gpu") -> list[Any]:
        """The stacks that pass through a marked line."""
        frame = marked_frame(mark)
        return [row for row in self.report(*flags, metric=metric)["rows"] if frame in row["name"]]

    def total(self, key: str, mark: str, *flags: str, metric: str = "gpu") -> int:
        return sum(row[key] for row in self.rows(mark, *flags, metric=metric))

    def events(self, mark: str, metric: str = "gpu") -> int:
        return self.total("events", mark, metric=metric)

    def quality(self, key: str) -> int:
        return int(self.report()["quality"][key])

    def warned(self, words: str) -> bool:
        return any(words in warning["text"] for warning in self.report()["warnings"])

    def require_no_warnings(self, found: Findings, *but: str) -> None:
        for warning in self.report()["warnings"]:
            text = warning["text"]
            # Warnings about the sampler, such as a lowered rate, say nothing about the GPU.
            if any(word in text for word in ("CUPTI", "GPU", "agent", "only stacks")):
                found.require(any(words in text for words in (STAYS_ATTACHED, *but)), f"gpuprof warned: {text}")

    def require_complete(self, found: Findings, *expected_warnings: str) -> None:
        for key in ("dropped_events", "launch_not_seen"):
            found.require(self.quality(key) == 0, f"{key} is {self.quality(key)}")
        self.require_no_warnings(found, *expected_warnings)
