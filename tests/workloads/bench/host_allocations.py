"""Jobs that do little but allocate host memory. Each line of input names one, and is answered with its time."""

import ctypes
import json
import sys
import time

import numpy as np

DOCUMENT = json.dumps(
    [{"id": i, "name": f"user {i}", "scores": [i / 3, i / 7], "tags": ["a", "b"]} for i in range(2000)]
)
VECTOR, MATRIX = np.arange(64.0), np.ones((256, 256))


def objects():
    for _ in range(25):
        rows = json.loads(DOCUMENT)
        index = {row["name"].upper(): (row["id"], sum(row["scores"])) for row in rows}
        sorted(f"{name}={total:.1f}" for name, (_, total) in index.items())


def small_arrays():
    for _ in range(8000):
        np.concatenate([VECTOR * 2 + 1, VECTOR]).reshape(8, 16).T.copy().sum(axis=0)


def large_arrays():
    for _ in range(600):
        (MATRIX * 2 + MATRIX).astype(np.float32)


def native():
    for _ in range(50):
        library.count_words(5000)


library = ctypes.CDLL(sys.argv[1])
print("ready", flush=True)
for line in sys.stdin:
    began = time.perf_counter()
    globals()[line.strip()]()
    print(time.perf_counter() - began, flush=True)
