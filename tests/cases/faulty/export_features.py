"""Extract features in a child process. The parent joins it before draining the queue, whose pipe is full."""

import multiprocessing

import numpy as np
import torch
from torch import nn


def extract(shard, results):
    model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 256)).eval()
    with torch.no_grad():
        results.put((shard, model(torch.randn(4096, 128)).numpy()))


def export(shard):
    results = multiprocessing.Queue()
    worker = multiprocessing.Process(target=extract, args=(shard, results))
    worker.start()
    worker.join(1.5)
    print("ready", flush=True)
    worker.join()  # JOIN
    shard, features = results.get()
    np.save(f"features-{shard}.npy", features)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for shard in range(8):
        export(shard)
