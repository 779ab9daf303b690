"""Kernels that last for a chosen time."""

import ctypes
import time

import torch  # type: ignore[import-not-found]

from gpu_check.job import launches

stand_in = getattr(ctypes.CDLL("libcuda.so.1"), "fakecuda_launch", None)
cycles_per_second = 1e9


def spin(seconds: float) -> None:
    if stand_in:
        stand_in(b"spin_kernel", ctypes.c_uint64(int(seconds * 1e9)), 0, 0, 1)
    else:
        torch.cuda._sleep(int(seconds * cycles_per_second))


def timed_spin(seconds: float) -> float:
    """Returns the seconds that CUDA's own events measured."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # This keeps the device busy while the rest is queued, so that the events time no gap.
    spin(seconds)  # LEADING
    start.record()
    spin(seconds)  # TIMED
    end.record()
    torch.cuda.synchronize()
    return float(start.elapsed_time(end) / 1e3)


def calibrate() -> None:
    global cycles_per_second
    # The first round also raises the GPU's clock.
    for _ in range(2):
        cycles_per_second *= 0.1 / timed_spin(0.1)


def between_naps(seconds: float) -> float:
    launches.alternate(1)  # The first launch of a window waits for CUPTI's buffers.
    time.sleep(seconds)  # NAP BEFORE
    measured = timed_spin(0.1)
    time.sleep(seconds)  # NAP AFTER
    return measured


def block_queue(seconds: float, count: int) -> float:
    """Returns at once, with a time before which the long kernel did not start."""
    launches.alternate(1)
    began = time.monotonic()
    spin(seconds)  # BLOCKING
    launches.enqueue(count)
    return began
