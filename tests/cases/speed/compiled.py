"""Compiled jobs, before and after the advice that gpuprof gives them. Usage: NAME before|after

Each prints `ready`, and then `step` for each unit of work. `tools/bench advice` compares their speed.
"""

import itertools
import sys

import torch
from torch import nn

name, after = sys.argv[1], sys.argv[2] == "after"
torch.set_num_threads(1)
config = torch._dynamo.config


def steps(warm_up):
    for index in itertools.count():
        yield index
        print("ready" if index == warm_up else "step", flush=True)


def smooth(x):
    """Bound by memory unless it is fused."""
    for _ in range(6):
        x = (x * 0.5 + 1).abs()
    return x


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(128, 128)
        self.request = ""

    def forward(self, x):
        x = self.project(x).relu()
        if not after and self.request.startswith("debug"):  # REQUEST
            x = x.clamp(max=10)
        return x


def request_name():
    config.recompile_limit = config.accumulated_recompile_limit = 10**4
    encoder = Encoder()
    model = torch.compile(encoder, backend="aot_eager")
    for index in steps(3):
        encoder.request = f"request-{index}"
        y = model(torch.randn(64, 128))
        if after and encoder.request.startswith("debug"):
            y.clamp(max=10)


class Annealed(nn.Module):
    def __init__(self):
        super().__init__()
        self.step = torch.zeros(()) if after else 0

    def forward(self, x):
        return smooth(x) / (self.step + 1)  # STEP


def step_counter():
    module, x = Annealed(), torch.randn(1 << 20)
    model = torch.compile(module)
    for _ in steps(12):
        module.step += 1
        model(x)


def lengths():
    model, x = torch.compile(smooth, dynamic=after), torch.randn(1 << 20)
    for index in steps(12):
        model(x[: len(x) - index % 500].clone())


def pool(x, head):
    return smooth(x) * 2 if head == "main" else smooth(x)  # HEAD


def many_heads():
    config.recompile_limit = 8 if after else 2
    model, x = torch.compile(pool), torch.randn(1 << 20)
    for index in steps(12):
        model(x, ("main", "depth", "edges", "normals", "flow", "masks")[index % 6])


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(256, 256), nn.Linear(256, 256)

    def forward(self, x):
        x = self.hidden(x).relu()
        if x.isnan().any():  # BREAK
            raise FloatingPointError
        y = self.out(x)
        y = (y.abs() + 1).lgamma().erfinv().nan_to_num()  # COSTLY
        return y.mean()


def train(model, compiled, warm_up, each_step=lambda index: None):
    optimizer, x = torch.optim.SGD(model.parameters(), 0), torch.randn(2048, 256)
    for index in steps(warm_up):
        each_step(index)
        compiled(x).backward()
        optimizer.step()


def graph_break():
    model = Classifier()
    train(model, torch.compile(model), 3)


def cheap_function_at_limit():
    model = Classifier()
    decay = torch.compile(lambda rate, label: rate * len(label), backend="eager")
    train(model, torch.compile(model, backend="aot_eager"), 12, lambda index: decay(torch.ones(()), str(index)))


def limit_in_warm_up():
    """The one shape that it goes on with has a graph."""
    model = Classifier()
    compiled = torch.compile(model, backend="aot_eager", dynamic=False)
    for rows in (2048, *range(2, 12)):
        compiled(torch.randn(rows, 256))
    train(model, compiled, 3)


globals()[name]()
