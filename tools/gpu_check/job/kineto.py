"""torch.profiler, as a second opinion and as a rival for CUPTI."""

import json
import time
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found]

KINDS = {"kernel": "kernels", "gpu_memcpy": "copies", "gpu_memset": "memsets"}
# Kineto discards work whose time falls outside its recording, and a GPU's times are interpolated.
MARGIN_SECONDS = 0.05
recording: list[Any] = []


def start() -> None:
    recording.append(torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]))
    recording[-1].start()
    time.sleep(MARGIN_SECONDS)


def stop(trace_file: str) -> dict[str, list[float]]:
    """The durations in microseconds, by kind."""
    profile = recording.pop()
    time.sleep(MARGIN_SECONDS)
    profile.stop()
    # The trace tells work from annotations in the same way in every release.
    profile.export_chrome_trace(trace_file)
    events = json.loads(Path(trace_file).read_text())["traceEvents"]
    return {kind: [event["dur"] for event in events if event.get("cat") == key] for key, kind in KINDS.items()}
