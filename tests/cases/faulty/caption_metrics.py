"""Train a recurrent captioner while a background thread scores its samples with ROUGE-L."""

import itertools
import queue
import threading

import torch
from torch import nn


def rouge_l(guess, truth):
    row = [0] * (len(truth) + 1)
    for a in guess:
        row = list(itertools.accumulate(range(len(truth)), lambda left, j: row[j] + 1 if a == truth[j] else max(left, row[j + 1]), initial=0))  # fmt: skip  # noqa: B023  # ROUGE
    return row[-1] / len(truth)


class Scorer(threading.Thread):
    """Scores off the training thread, "so that it costs nothing"."""

    def __init__(self, references):
        super().__init__(daemon=True, name="scorer")
        self.references, self.samples, self.score = references, queue.Queue(2), 0.0

    def submit(self, samples):
        if not self.samples.full():
            self.samples.put(samples)

    def run(self):
        while True:
            samples = self.samples.get()
            self.score = sum(max(rouge_l(sample, truth) for truth in self.references) for sample in samples) / len(
                samples
            )


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.cell, self.head = nn.Embedding(500, 128), nn.GRUCell(128, 256), nn.Linear(256, 500)

    def forward(self, tokens):
        state, states = None, []
        for x in self.embed(tokens).unbind(1):
            state = self.cell(x, state)
            states.append(state)
        return self.head(torch.stack(states, 1))


def main():
    torch.set_num_threads(1)
    model, captions = Captioner(), torch.randint(500, (4096, 25))
    optimizer = torch.optim.Adam(model.parameters())
    scorer = Scorer(captions[:200].tolist())
    scorer.start()
    for step in itertools.count():
        batch = captions[torch.randint(len(captions), (32,))]
        logits = model(batch[:, :-1])
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()).backward()
        optimizer.step()
        scorer.submit(logits.argmax(-1).tolist())
        if step == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
