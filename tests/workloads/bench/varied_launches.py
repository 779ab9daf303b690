"""Launches as a model would, but fast, for fake_launcher.py to import.

A step makes a thousand launches of 200 kernels from 500 stacks, on two streams, and then waits for a copy.
"""

import random

from fake_launcher import copy, driver, synchronize, u64

HOST = -1
LAUNCHES_A_STEP = 1000


def make_function(number):
    scope = {}
    source = f"def layer{number}(rest, leaf, arguments): return rest[0](rest[1], leaf, arguments) if rest else leaf(*arguments)"
    exec(compile(source, f"model{number % 20}.py", "exec"), scope)
    return scope[f"layer{number}"]


def make_plan():
    chance = random.Random(0)
    functions = [make_function(number) for number in range(300)]
    kernels = [f"void kernel{n}<{'float, ' * chance.randrange(5, 60)}int>(int)".encode() for n in range(198)]
    kernels += [b"ncclDevKernel_AllReduce_Sum_f32_RING_LL", b"ncclDevKernel_SendRecv"]
    stacks = []
    for _ in range(500):
        stack = None
        for function in chance.sample(functions, chance.randrange(4, 12)):
            stack = (function, stack)
        stacks.append(stack)
    return [
        (chance.choice(stacks), (kernel, u64(chance.randrange(200, 3000)), 0, int(kernel.startswith(b"nccl")), 1))
        for kernel in chance.choices(kernels, k=LAUNCHES_A_STEP)
    ]


PLAN = make_plan()


def train(launches):
    for _ in range(0, launches, LAUNCHES_A_STEP):
        for (outermost, rest), arguments in PLAN:
            outermost(rest, driver.fakecuda_launch, arguments)
        copy(0, HOST, 4)
        synchronize()
