"""Train a compiled tagger with dynamic=False on batches padded to their longest sentence: each new length compiles."""

import itertools
import random

import torch
from torch import nn

# Raised after a warning that the limit had been hit.
torch._dynamo.config.recompile_limit = 2048
torch._dynamo.config.accumulated_recompile_limit = 2048


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(3000, 96, padding_idx=0)
        self.mix = nn.Sequential(nn.LayerNorm(96), nn.Linear(96, 256), nn.GELU(), nn.Linear(256, 96))
        self.head = nn.Linear(96, 9)

    def forward(self, tokens):
        x = self.embed(tokens)
        return self.head(x + self.mix(x + x.mean(1, keepdim=True)))


def batches():
    while True:
        bucket = random.randrange(20, 600)
        sentences = [torch.randint(1, 3000, (bucket + random.randrange(10),)) for _ in range(8)]
        yield nn.utils.rnn.pad_sequence(sentences, batch_first=True)


def main():
    torch.set_num_threads(1)
    model = torch.compile(Tagger(), dynamic=False, backend="aot_eager")
    optimizer = torch.optim.AdamW(model.parameters())
    for step, tokens in zip(itertools.count(), batches()):
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten() % 9)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
