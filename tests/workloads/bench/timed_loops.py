"""Timed loops of launches and allocations, for fake_launcher.py to import."""

import functools
import time

from fake_launcher import driver, launch, u64

DEPTH = 60
# As in a model, the inner frames differ from one launch to the next.
PATHS, PATH_DEPTH = 8, 10


def make_path(number):
    scope = {}
    source = (
        "def inner(depth, leaf, arguments): return inner(depth - 1, leaf, arguments) if depth else leaf(*arguments)"
    )
    exec(compile(source, f"path{number}.py", "exec"), scope)
    return scope["inner"]


paths = [make_path(number) for number in range(PATHS)]


def seconds_a_call(leaf, arguments, calls, depth=DEPTH - PATH_DEPTH - 3):
    """The CPU time of all threads, with the time that they take to deal with what is left."""
    if depth > 1:
        return seconds_a_call(leaf, arguments, calls, depth - 1)
    began = time.process_time()
    for _ in range(calls // PATHS):
        for path in paths:
            path(PATH_DEPTH - 1, leaf, arguments)
    time.sleep(0.15)
    return (time.process_time() - began) / calls


def launch_seconds(calls):
    return seconds_a_call(driver.fakecuda_launch, (b"k" * 200, u64(0), 0, 0, 1), calls)


def module_launch_seconds(calls):
    """Each call also makes a node of autograd."""
    import torch

    x = torch.ones(8, device="cuda", requires_grad=True)
    return seconds_a_call(torch.nn.Tanh(), (x,), calls, DEPTH - PATH_DEPTH - 6)


def operator_launch_seconds(calls):
    import torch

    return seconds_a_call(torch.ones(8, device="cuda").neg_, (), calls)


def pytorch_seconds(calls):
    from torch._C._profiler import gather_traceback

    return seconds_a_call(gather_traceback, (True, False, False), calls) - seconds_a_call(id, (0,), calls)


def launch_steadily(rate, seconds):
    """Returns how long it took."""
    began, step = time.monotonic(), 1000
    for done in range(0, rate * seconds, step):
        time.sleep(max(0, began + done / rate - time.monotonic()))
        launch(count=step, microseconds=0)
    return time.monotonic() - began


def launch_from_new_lines(count):
    for number in range(count):
        exec(compile(f"launch('kernel{number}', 20, 0)", f"{number:0200}.py", "exec"))


def bare_launch_seconds(calls):
    began = time.thread_time()
    launch(count=calls, microseconds=0)
    return time.thread_time() - began


def allocation_seconds(calls):
    import torch

    return seconds_a_call(torch.empty_like, (torch.empty(100, device="cuda"),), calls)


def churn(allocations):
    """Keeps 100,000 blocks of many sizes alive, and replaces them one by one."""
    import torch

    sizes, kept = [torch.empty(1 + size) for size in range(97)], [None] * 100_003
    for number in range(allocations):
        kept[number * 7919 % len(kept)] = paths[number % PATHS](number % 5, torch.empty_like, (sizes[number % 97],))


@functools.lru_cache(None)
def training_step():
    from train_transformer import build, train_step

    step = functools.partial(train_step, *build("cuda"), "cuda")
    step()
    return step


def step_seconds(steps=200):
    step, began = training_step(), time.monotonic()
    for _ in range(steps):
        step()
    return (time.monotonic() - began) / steps


def profiled_step_seconds(memory, steps=50):
    """Without and with the time for which torch.profiler then holds the job."""
    import torch

    training_step()
    with torch.profiler.profile(profile_memory=memory, with_stack=True):
        recording, ended = step_seconds(steps), time.monotonic()
    return recording, recording + (time.monotonic() - ended) / steps


@functools.lru_cache(None)
def lone_group():
    import torch.distributed as dist

    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    return dist.group.WORLD


def collective_seconds(calls):
    """Each call is an operator that launches one kernel, as in operator_launch_seconds()."""
    import torch

    options = torch.distributed.AllreduceOptions()
    options.asyncOp = False
    return seconds_a_call(lone_group().allreduce, ([torch.ones(8, device="cuda")], options), calls)
