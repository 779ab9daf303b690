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


def start(operators: bool = False) -> None:
    kinds = torch.profiler.ProfilerActivity
    recording.append(torch.profiler.profile(activities=[kinds.CUDA, kinds.CPU] if operators else [kinds.CUDA]))
    recording[-1].start()
    time.sleep(MARGIN_SECONDS)


def take_events(trace_file: str) -> Any:
    profile = recording.pop()
    time.sleep(MARGIN_SECONDS)
    profile.stop()
    # The trace tells work from annotations in the same way in every release.
    profile.export_chrome_trace(trace_file)
    return json.loads(Path(trace_file).read_text())["traceEvents"]


def stop(trace_file: str) -> dict[str, list[float]]:
    """The durations in microseconds, by kind."""
    events = take_events(trace_file)
    return {kind: [event["dur"] for event in events if event.get("cat") == key] for key, kind in KINDS.items()}


def stop_with_operators(trace_file: str) -> list[tuple[str, str]]:
    """The innermost operator and the name of each kernel, copy and memset."""
    events = take_events(trace_file)
    operators = {event["args"]["External id"]: event["name"] for event in events if event.get("cat") == "cpu_op"}
    work = [event for event in events if event.get("cat") in KINDS]
    return [(operators.get(event["args"].get("External id"), ""), event["name"]) for event in work]
