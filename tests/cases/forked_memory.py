"""Two forked workers serve records that their parent has loaded. Usage: MODE

objects    The records are Python objects, and reading them copies their pages.
arrays     They are in one buffer, and stay shared.
collector  The workers never touch the records, but their garbage collectors do.
frozen     The same after gc.freeze(), so the records stay shared.
own        The workers keep what they allocate. Nothing is copied.
parent     It is the parent that writes to the records.
"""

import gc
import os
import sys
import time

mode = sys.argv[1]
COUNT, SIZE = 400_000, 400
BATCH = 600


def serve(records: object, first: int) -> None:
    kept = []
    for start in range(0, 10**9, BATCH):
        indices = range(start % COUNT, min(start % COUNT + BATCH, COUNT))
        if mode == "objects":
            sum(len(records[index]) for index in indices)  # READ
        if mode == "arrays":
            sum(len(records[index * SIZE : (index + 1) * SIZE]) for index in indices)
        if mode == "own":
            kept.append(b"x" * (BATCH * SIZE))
        if mode in ("collector", "frozen") and start == 300 * BATCH:
            gc.collect()
        if first:
            print("step" if start else "ready", flush=True)
        time.sleep(0.015)


if mode in ("arrays", "parent"):
    records = bytearray(b"x") * (COUNT * SIZE)
elif mode in ("collector", "frozen"):
    records = [[None] * 4 for _ in range(3 * COUNT)]
else:
    records = [index.to_bytes(SIZE, "little") for index in range(COUNT)]
if mode == "frozen":
    gc.freeze()
for worker in range(1 if mode == "parent" else 2):
    if os.fork() == 0:
        serve(records, worker == 0)
for offset in range(0, COUNT * SIZE, BATCH * SIZE) if mode == "parent" else ():
    records[offset : offset + BATCH * SIZE] = bytes(BATCH * SIZE)
    time.sleep(0.015)
os.wait()
