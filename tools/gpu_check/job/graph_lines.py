"""A CUDA graph whose nodes were recorded on known lines."""

import ctypes
import time
from typing import Any

import torch  # type: ignore[import-not-found]

SMALL, LARGE = 1024, 3072
with torch.device("cuda"):
    model = torch.nn.ModuleDict({"layer": torch.nn.Linear(64, 64, bias=False)})
    batch, small, large, aside = torch.ones(64, 64), torch.ones(SMALL), torch.ones(LARGE), torch.ones(SMALL)
small_source, large_source = torch.ones(SMALL).pin_memory(), torch.ones(LARGE).pin_memory()
main_stream, side_stream = torch.cuda.Stream(), torch.cuda.Stream()
graphs: list[Any] = []


def step() -> None:
    # Nothing but their ids and sizes tells these two apart.
    small.copy_(small_source, non_blocking=True)  # SMALL COPY NODE
    large.copy_(large_source, non_blocking=True)  # LARGE COPY NODE
    side_stream.wait_stream(main_stream)
    with torch.cuda.stream(side_stream):
        aside.cos_()  # SIDE NODE
    small.sin_()  # SINE NODE
    large.zero_()  # ZERO NODE
    output = model["layer"](batch)  # PRODUCT NODE
    output.tanh().backward(batch)  # TANH NODE
    main_stream.wait_stream(side_stream)


def warm_up() -> None:
    """A module must not be loaded during capture, and cuBLAS sets up a workspace for each stream."""
    torch.cuda.synchronize()
    with torch.cuda.stream(main_stream):
        step()
    torch.cuda.synchronize()


def record() -> None:
    model.zero_grad()
    graphs.append(torch.cuda.CUDAGraph())
    with torch.cuda.graph(graphs[-1], stream=main_stream):
        step()


def replay(rounds: int) -> list[int]:
    """Returns the bytes of the two copies."""
    for _ in range(rounds):
        graphs[-1].replay()  # REPLAY OF LINES
    torch.cuda.synchronize()
    return [rounds * size * small.element_size() for size in (SMALL, LARGE)]


def seconds_to_record(nodes: int) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        began = time.perf_counter()
        for _ in range(nodes):
            small.sin_()
        return time.perf_counter() - began


def driver_tells_ids() -> bool:
    return hasattr(ctypes.CDLL("libcuda.so.1"), "cuGraphNodeGetToolsId")
