"""An asyncio pipeline: fetch documents, embed them in batches off the loop, and store them in a fixed ring."""

import asyncio
import itertools
import logging
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn

log = logging.getLogger("indexer")


class Embedder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(5000, 128)
        self.layers = nn.Sequential(*[nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(3)])

    @torch.inference_mode()
    def forward(self, documents):
        return self.layers(self.tokens(torch.from_numpy(np.stack(documents)))).mean(1).numpy()


async def fetch(documents):
    while True:
        await asyncio.sleep(random.uniform(0.002, 0.01))
        await documents.put(np.random.randint(5000, size=64))


async def embed(model, documents, vectors):
    loop = asyncio.get_running_loop()
    with ThreadPoolExecutor(1) as pool:
        while True:
            batch = [await documents.get() for _ in range(24)]
            await vectors.put(await loop.run_in_executor(pool, model, batch))


async def store(vectors):
    ring = np.ones((64, 24, 128), np.float32)
    for count in itertools.count():
        ring[count % len(ring)] = await vectors.get()
        if count == 6:
            print("ready", flush=True)
        if count % 50 == 0:
            log.info("%d batches stored", count)


async def main():
    documents, vectors = asyncio.Queue(96), asyncio.Queue(4)
    async with asyncio.TaskGroup() as group:
        for _ in range(8):
            group.create_task(fetch(documents))
        group.create_task(embed(Embedder().eval(), documents, vectors))
        group.create_task(store(vectors))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    torch.set_num_threads(1)
    asyncio.run(main())
