"""Explain predictions with Grad-CAM. Each explainer registers a hook and never removes it, so that all of them live on."""

import itertools

import torch
from torch import nn


class GradCam:
    def __init__(self, model, layer):
        self.model, self.activation = model, None
        layer.register_forward_hook(self.record)

    def record(self, module, inputs, output):
        if self.activation is None:
            self.activation = output

    def __call__(self, images):
        score = self.model(images).amax(1).sum()
        (gradient,) = torch.autograd.grad(score, self.activation)
        return (gradient.mean((2, 3), keepdim=True) * self.activation.detach()).sum(1).relu()


def explain(model, images):
    return GradCam(model, model[4])(images)


def main():
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Conv2d(3, 48, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(48, 64, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(64, 64, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    ).eval()
    for count in itertools.count():
        heat = explain(model, torch.rand(4, 3, 64, 64))
        if count % 100 == 0:
            print(f"batch {count} peak {heat.max():.5f}")
        if count == 5:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
