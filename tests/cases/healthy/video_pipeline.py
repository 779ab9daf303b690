"""Segment video frames: a reader thread, the model in the main thread, and a writer thread."""

import itertools
import queue
import threading
import zlib

import numpy as np
import torch
from torch import nn


class Reader(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True, name="reader")
        self.clips = queue.Queue(4)
        self.packets = [zlib.compress(np.random.bytes(4 * 3 * 96 * 96)) for _ in range(16)]

    def run(self):
        for packet in itertools.cycle(self.packets):
            frames = np.frombuffer(zlib.decompress(packet), np.uint8).reshape(4, 3, 96, 96)
            self.clips.put(torch.from_numpy(frames.astype(np.float32) / 255))


class Writer(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True, name="writer")
        self.masks = queue.Queue(4)

    def run(self):
        with open("masks.bin", "wb") as file:
            while True:
                file.write(zlib.compress(np.packbits(self.masks.get()), 1))


def main():
    torch.set_num_threads(1)
    widths = [3, 32, 48, 48, 32]
    layers = [
        layer for a, b in itertools.pairwise(widths) for layer in (nn.Conv2d(a, b, 3, padding=1), nn.ReLU(inplace=True))
    ]
    model = nn.Sequential(*layers, nn.Conv2d(32, 1, 1)).eval()
    reader, writer = Reader(), Writer()
    reader.start()
    writer.start()
    with torch.inference_mode():
        for count in itertools.count():
            writer.masks.put((model(reader.clips.get()) > 0).numpy())
            if count == 8:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
