"""CUDA graphs with a known number of nodes."""

import time
from typing import Any

import torch  # type: ignore[import-not-found]

counter, copied, cleared = (torch.zeros(1024, device="cuda") for _ in range(3))
graphs: dict[str, Any] = {}


def three_nodes() -> None:
    counter.add_(1)
    copied.copy_(counter)
    cleared.zero_()


def record(name: str, triples: int) -> None:
    three_nodes()  # A module must not be loaded during capture.
    graphs[name] = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graphs[name]):
        for _ in range(triples):
            three_nodes()  # RECORD


def replay_both(rounds: int) -> float:
    """Returns how far the graphs "first" and "second" advanced the counter."""
    before = counter[0].item()
    for _ in range(rounds):
        graphs["first"].replay()  # FIRST GRAPH
        graphs["second"].replay()  # SECOND GRAPH
    return float(copied[0].item() - before)


def replay_many(name: str, most: int, seconds: float) -> int:
    deadline = time.monotonic() + seconds
    done = 0
    while done < most and time.monotonic() < deadline:
        # A long queue would make CUPTI take more buffers on the device, which is no leak.
        for _ in range(10):
            graphs[name].replay()  # MANY
        torch.cuda.synchronize()
        done += 10
    return done


def used_bytes() -> int:
    free, total = torch.cuda.mem_get_info()
    return int(total - free)
