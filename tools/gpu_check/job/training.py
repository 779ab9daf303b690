"""Training steps, with kernels long enough for two profilers to agree on their times."""

import sys
import time

import torch  # type: ignore[import-not-found]

WIDTH = 2048


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = torch.nn.Linear(WIDTH, WIDTH), torch.nn.Linear(WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.first(x)  # FIRST LAYER
        x = x.tanh()  # ACTIVATION
        return self.second(x)  # SECOND LAYER


with torch.device("cuda"):
    model = Model()
    batch = torch.randn(WIDTH, WIDTH)
# As in a training script, so that its modules have their names from the start of a short window.
vars(sys.modules["__main__"])["model"] = model


def train(steps: int) -> None:
    for _ in range(steps):
        model.zero_grad()
        loss = model(batch).square().mean()  # FORWARD
        loss.backward()  # BACKWARD
        # By hand, because torch.optim takes seconds to import.
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.add_(parameter.grad, alpha=-1e-3)  # UPDATE
    torch.cuda.synchronize()


def measured_steps(steps: int) -> None:
    train(steps)  # MEASURED


def train_for(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    train(2)
    while time.monotonic() < deadline:
        train(2)
