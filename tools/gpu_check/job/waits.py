"""Ways in which a host and its GPU wait for each other."""

import ctypes
import time

import torch  # type: ignore[import-not-found]

from gpu_check.job import launches, long_kernels

driver = ctypes.CDLL("libcuda.so.1")
releases = torch.zeros(1, dtype=torch.int32).pin_memory()
longest_launch = 0.0


def released_by_host() -> None:
    """Like a kernel of NCCL, this one cannot end until its launch has returned."""
    count = ctypes.c_uint32.from_address(releases.data_ptr())
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    if error := driver.cuStreamWaitValue32_v2(stream, ctypes.c_uint64(releases.data_ptr()), count.value + 1, 0):
        raise RuntimeError(f"cuStreamWaitValue32 gave the error {error}")
    launches.x.sin_()  # RELEASED
    count.value += 1


def copy_in_a_loop(rounds: int, seconds: float) -> None:
    for _ in range(rounds):
        long_kernels.spin(seconds)
        launches.x.cpu()  # TO HOST
        time.sleep(seconds)


def fill_queue(seconds: float, kernels: int) -> None:
    global longest_launch
    longest_launch = 0.0
    for _ in range(kernels):
        long_kernels.spin(seconds / kernels)


def timed_launch() -> float:
    """Returns the longest so far. It pauses, so that the queue never fills."""
    global longest_launch
    began = time.perf_counter()
    launches.enqueue(1)
    longest_launch = max(longest_launch, time.perf_counter() - began)
    time.sleep(0.02)
    return longest_launch
