"""Bugs of CUPTI that NVIDIA's release notes acknowledge."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass
class KnownBug:
    text: str
    versions: range  # As cuptiGetVersion numbers them.
    symptoms: str  # A pattern. A case with any other problem has failed all the same.

    def explains(self, problems: list[str], version: int | None) -> bool:
        return version in self.versions and all(re.match(self.symptoms, problem) for problem in problems)


GRAPH_IDS = KnownBug(
    "CUPTI gives graph nodes wrong correlation ids after its first run, until CUDA 13.1 Update 1",
    range(130_101),
    r"(window \d|nodes kept) should be|launch_not_seen is",
)
ZERO_TIMESTAMPS = KnownBug(
    "with a timestamp callback, as torch.profiler leaves, CUPTI can lose kernels' times, until CUDA 13.1",
    range(24, 130_100),
    r"dropped_events is|the kernel is not in the capture|duration over",
)
