"""Work whose number of kernels is known without a profiler."""

import ctypes
import time

import torch  # type: ignore[import-not-found]

x = torch.ones(1024, device="cuda")
pinned = torch.ones(1024).pin_memory()


def warm_up() -> None:
    """A kernel's first launch loads its module, which is slow and may wait for the device."""
    alternate(1)
    copy(1)


def nothing() -> None:
    pass


def synchronize() -> None:
    """The agent detaches CUPTI only as the job leaves such a call."""
    torch.cuda.synchronize()


def alternate(rounds: int) -> None:
    """Its first CUDA call that the agent watches is a launch."""
    for _ in range(rounds):
        x.sin_()  # SINE
        x.cos_().cos_()  # COSINES
    torch.cuda.synchronize()  # WAIT


def copy(count: int) -> int:
    for _ in range(count):
        x.copy_(pinned, non_blocking=True)  # COPY
    torch.cuda.synchronize()
    return int(count * x.numel() * x.element_size())


def enqueue(count: int) -> None:
    for _ in range(count):
        x.sin_()  # ENQUEUE


def ranges(seconds: float) -> None:
    with torch.cuda.nvtx.range("outer"), torch.cuda.nvtx.range("inner"):
        alternate(1)
        time.sleep(seconds)


def through_driver(count: int) -> None:
    """As Triton launches, but with no need for a compiler."""
    driver = ctypes.CDLL("libcuda.so.1")
    ptx = b".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry empty_kernel()\n{\nret;\n}\n"
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    torch.cuda.synchronize()  # Makes the context current.
    errors = [driver.cuModuleLoadData(ctypes.byref(module), ptx)]
    errors.append(driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"empty_kernel"))
    for _ in range(count):
        errors.append(driver.cuLaunchKernel(kernel, 2, 3, 4, 32, 2, 1, 0, None, None, None))  # DRIVER
    torch.cuda.synchronize()
    # The record is read later than this, so its name has to outlive the module.
    if hasattr(driver, "cuModuleUnload"):
        errors.append(driver.cuModuleUnload(module))
    if any(errors):
        raise RuntimeError(f"the driver gave the errors {set(errors) - {0}}")
