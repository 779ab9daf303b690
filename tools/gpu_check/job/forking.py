"""The job's process itself, before it has started CUDA."""

import ctypes
import importlib
import os

PR_SET_PTRACER = 0x59616D61


def allow_tracing_by(checker: int) -> None:
    """Under Yama, gpuprof could not otherwise read a process that it did not start."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, *map(ctypes.c_ulong, (checker, 0, 0, 0)))


def serve_from_child(checker: int) -> None:
    """As vLLM starts its workers: the parent has imported PyTorch, and only the child uses CUDA."""
    importlib.import_module("torch")
    if child := os.fork():
        os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    allow_tracing_by(checker)
