"""Jobs that compete for CPUs. Usage: MODE COUNT

openmp   Training with COUNT OpenMP threads for each CPU.
blas     COUNT processes for each CPU solve equations, each with as many BLAS threads as OPENBLAS_NUM_THREADS allows.
pinned   Two threads compress data, confined to COUNT CPUs.
loader   COUNT DataLoader workers for each CPU compress data.
servers  Two Python threads for each CPU run a model, each with COUNT OpenMP threads.
pool     COUNT Python threads for each CPU compress data. Fewer would be no faster.
bursts   COUNT OpenMP threads for each CPU, for a moment in each second.
"""

import multiprocessing
import os
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

mode, count = sys.argv[1], int(sys.argv[2])
CPUS = sorted(os.sched_getaffinity(0))
DATA = os.urandom(200_000)


def compress(_: int) -> int:
    return len(zlib.compress(DATA))  # COMPRESS


def solve(_: int) -> float:
    return float(np.linalg.solve(MATRIX, MATRIX).sum())


def report(results: Iterable[object]) -> None:
    for index, _ in enumerate(results):
        print("ready" if index == 0 else "step", flush=True)


def compress_in_threads(threads: int) -> Iterator[object]:
    with ThreadPoolExecutor(threads) as pool:
        while True:
            yield from pool.map(compress, range(200))


def train(pause: float) -> Iterator[object]:
    model = torch.nn.Sequential(*[layer for _ in range(4) for layer in (torch.nn.Linear(256, 256), torch.nn.GELU())])
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    x = torch.randn(512, 256)
    while True:
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        yield time.sleep(pause)


def infer() -> Iterator[object]:
    model = torch.nn.Sequential(*[layer for _ in range(4) for layer in (torch.nn.Linear(256, 256), torch.nn.GELU())])
    x = torch.randn(256, 256)
    with ThreadPoolExecutor(2 * len(CPUS)) as pool:
        while True:
            yield from pool.map(lambda _: model(x).sum().item(), range(200))


class Rows:
    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, index: int) -> int:
        return compress(index)


if mode == "pinned":
    os.sched_setaffinity(0, CPUS[:count])
    report(compress_in_threads(2))
if mode == "pool":
    report(compress_in_threads(count * len(CPUS)))
if mode == "blas":
    import numpy as np

    MATRIX = np.random.rand(300, 300)
    with multiprocessing.get_context("fork").Pool(count * len(CPUS)) as processes:
        report(processes.imap_unordered(solve, range(20_000)))
else:
    import torch

    if mode == "loader":
        torch.set_num_threads(1)
        report(torch.utils.data.DataLoader(Rows(), batch_size=4, num_workers=count * len(CPUS)))
    if mode == "servers":
        torch.set_num_threads(count)
        report(infer())
    torch.set_num_threads(count * len(CPUS))
    report(train(1 if mode == "bursts" else 0))
