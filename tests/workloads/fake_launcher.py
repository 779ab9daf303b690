"""Calls the stand-in for the CUDA driver, without PyTorch. Import it, or run it and send it lines of Python."""

import ctypes
import os
import sys

driver = ctypes.CDLL("libcuda.so.1")
driver.fakecuda_count.restype = ctypes.c_uint64
driver.fakecuda_end_capture.restype = ctypes.c_void_p
u64 = ctypes.c_uint64


def launch(name="kernel", count=1, microseconds=1, device=0, stream=0):
    driver.fakecuda_launch(name.encode(), u64(1000 * microseconds), device, stream, count)


def launch_held(name, released):
    """The kernel ends once `released`, a c_uint32, is set."""
    driver.fakecuda_launch_held(name.encode(), ctypes.byref(released))


def launch_graph(name, kernels):
    driver.fakecuda_launch_graph(name.encode(), u64(100), kernels)


def record(work):
    """The graph of what `work` launches."""
    driver.fakecuda_begin_capture()
    work()
    return ctypes.c_void_p(driver.fakecuda_end_capture())


def instantiate(graph):
    """It destroys the graph, as PyTorch does."""
    executable = ctypes.c_void_p()
    driver.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, u64(0))
    driver.cuGraphDestroy(graph)
    return executable


def replay(executable):
    driver.cuGraphLaunch(executable, None)


def copy(source, target, size):
    driver.fakecuda_copy(source, target, u64(size))


def memset(size):
    driver.fakecuda_memset(u64(size))


def synchronize():
    driver.fakecuda_synchronize()


def count(name):
    return driver.fakecuda_count(name.encode())


if __name__ == "__main__":
    synchronize()
    print(f"ready {os.getpid()}", flush=True)
    scope = globals()
    for line in sys.stdin:
        scope["result"] = None
        exec(compile(eval(line), "commands", "exec"), scope)
        print(repr(scope["result"]), flush=True)
