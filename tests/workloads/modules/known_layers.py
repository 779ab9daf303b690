"""Calls modules whose forward functions are named after them, so that each stack shows whether its names are true.

It needs only Module, and so also runs on interpreters for which PyTorch has no wheel installed.
Usage: steady|replaced|loose|asleep
"""

import itertools
import sys
import time
import types

from torch.nn.modules.module import Module


def work(self, seconds):
    for child in self.called:
        child(seconds)
    if seconds > 1:
        print("ready", flush=True)
        time.sleep(seconds)
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


FUNCTIONS = {}


def saying(name, module, called=()):
    """Without a cycle, so that it is freed at once."""
    key = f"is {name or '?'} of {type(module).__name__}"
    if key not in FUNCTIONS:
        FUNCTIONS[key] = types.FunctionType(work.__code__.replace(co_name=key), globals())
    module.__dict__.update(function=FUNCTIONS[key], called=list(called))
    return module


class Layer(Module):
    def forward(self, seconds):
        self.function(self, seconds)


class Mixin:
    pass


class Block(Mixin, Layer):
    """Module is not its primary base."""


class Layers(Module):
    pass


class Model(Module):
    """Neither it nor its container is ever called."""

    def __init__(self, container, keys):
        super().__init__()
        layers = Layers()
        self.add_module(container, layers)
        for key in keys:
            inner = saying(f"{container}.{key}.inner", Layer())
            block = saying(f"{container}.{key}", Block(), [inner])
            block.add_module("inner", inner)
            layers.add_module(key, block)

    def step(self, seconds):
        for layers in self._modules.values():
            for block in layers._modules.values():
                block(seconds)


def steady():
    model = Model("blocks", ["0", "1", "ü"])
    print("ready", flush=True)
    for count in itertools.count():
        model.step(2e-5)
        # As FSDP does. It moves the attributes again and again.
        setattr(model, f"extra{count % 7}", count)
        delattr(model, f"extra{count % 7}")


def replaced():
    """Each model gets the addresses of the one before, and some live long enough to be found."""
    print("ready", flush=True)
    for count, lifetime in enumerate(itertools.cycle([0.3, 0, 0.001, 0.15, 0.01, 0, 0.002])):
        model = Model(f"stage{count % 5}", ["0", "1", "2"][:: 1 if count % 2 else -1])
        end = time.perf_counter() + lifetime
        model.step(2e-5)
        while time.perf_counter() < end:
            model.step(2e-5)
        del model


def loose():
    """No parent holds these, and both have the same address."""
    print("ready", flush=True)
    for kind in itertools.cycle([Layer, Block]):
        saying("", kind())(1e-4)


def asleep():
    Model("blocks", ["0"]).step(1000)


globals()[sys.argv[1]]()
