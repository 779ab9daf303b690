"""What a case measured, and which of it was wrong."""

from __future__ import annotations


class Failure(Exception):
    """The case cannot go on."""


class Skip(Exception):
    """The case cannot be judged on this machine."""


class Findings:
    """A wrong value does not end the case: time on a GPU is scarce, so one run should tell all it can."""

    def __init__(self) -> None:
        self.values: dict[str, object] = {}
        self.problems: list[str] = []
        self.comparisons = 0

    def note(self, label: str, value: object) -> None:
        self.values[label] = round(value, 2) if isinstance(value, float) else value

    def equal(self, label: str, value: object, expected: object) -> None:
        self.note(label, value)
        self.require(value == expected, f"{label} should be {expected}")

    def between(self, label: str, value: float, least: float, most: float = float("inf")) -> None:
        self.note(label, value)
        self.require(least <= value <= most, f"{label} should be from {least:g} to {most:g}")

    def require(self, holds: bool, problem: str) -> None:
        self.comparisons += 1
        if not holds and problem not in self.problems:
            self.problems.append(problem)
