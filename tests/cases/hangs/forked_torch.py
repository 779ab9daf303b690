"""A DataLoader whose workers hang on what they inherit over the fork. Usage: openmp|pool [fixed]

With `fixed`, it follows gpuprof's advice and prints `step` for each batch.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import torch

mode, fixed = sys.argv[1], "fixed" in sys.argv


class Images(torch.utils.data.Dataset):
    def __init__(self):
        self.pool = ThreadPoolExecutor(1)

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if mode == "pool":
            return self.pool.submit(torch.zeros, 4).result()  # POOL
        return torch.ones(300, 300).exp().sum()  # OPENMP


def start_worker(_):
    if mode == "openmp":
        torch.set_num_threads(1 if fixed else 2)
    elif fixed:
        images.pool = ThreadPoolExecutor(1)


torch.set_num_threads(2)
images = Images()
images[0]
batches = iter(
    torch.utils.data.DataLoader(images, num_workers=2, worker_init_fn=start_worker, multiprocessing_context="fork")
)
print("ready", flush=True)
for _ in batches:
    print("step", flush=True)
