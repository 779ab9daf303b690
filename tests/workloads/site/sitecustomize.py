"""Pauses the garbage collector while PyTorch is imported, and leaves the rest of the job as it is.

The tests import PyTorch about 150 times, and the collector, which finds nothing, takes an eighth of that time.
"""

import gc
import sys
from importlib.machinery import PathFinder, SourceFileLoader


class Loader(SourceFileLoader):
    def exec_module(self, module):
        if not gc.isenabled():
            return super().exec_module(module)
        gc.disable()
        try:
            return super().exec_module(module)
        finally:
            # Moves the new objects to the oldest generation, where collections would have put them.
            gc.freeze()
            gc.unfreeze()
            gc.enable()


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name in ("torch", "torch._dynamo") else None
        if spec:
            spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder)
