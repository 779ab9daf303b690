"""Distil a teacher into a student on the GPU, from pinned batches, reading the loss every tenth step."""

import itertools
import logging

import torch
import torch.nn.functional as F
from torch import nn


def mlp(width, depth):
    hidden = [layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.LayerNorm(width), nn.SiLU())]
    return nn.Sequential(nn.Linear(256, width), *hidden, nn.Linear(width, 128))


class Distiller:
    def __init__(self):
        self.teacher, self.student = mlp(1024, 3).cuda().eval(), mlp(512, 2).cuda()
        self.optimizer = torch.optim.AdamW(self.student.parameters(), 1e-3)

    def step(self, x):
        with torch.no_grad():
            target = self.teacher(x)
        loss = F.mse_loss(self.student(x), target)
        loss.backward()
        nn.utils.clip_grad_norm_(self.student.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=True)
        return loss.detach()


def main():
    logging.basicConfig(level=logging.INFO)
    torch.set_num_threads(1)
    distiller = Distiller()
    batches = [torch.randn(1024, 256).pin_memory() for _ in range(8)]
    total = torch.zeros((), device="cuda")
    for step, batch in enumerate(itertools.cycle(batches)):
        total += distiller.step(batch.to("cuda", non_blocking=True))
        if step % 10 == 9:
            logging.info("step %d loss %.4f", step, total.item() / 10)
            total.zero_()
        if step == 10:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
