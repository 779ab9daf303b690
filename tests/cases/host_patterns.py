"""Host memory without PyTorch. Usage: MODE [--fixed] [STEPS]

Leaks, which --fixed mends as gpuprof advises:
  records  Small objects are kept, beside a much larger temporary of small objects.
  concat   One array is replaced by a longer one in each step.
  buffers  Anonymous mappings are kept.
Healthy:
  queue    A full queue, whose items live far longer than a capture.
  cache    A cache that fills in the first seconds.
  epochs   A list that is cleared every so often.
  scalars  One float a step is kept.
"""

import collections
import itertools
import json
import mmap
import sys
import time

import numpy as np

mode, fixed = sys.argv[1], "--fixed" in sys.argv
steps = range(int(sys.argv[-1])) if sys.argv[-1].isdigit() else itertools.count()
kept = collections.deque(maxlen=20) if fixed else []
queue = collections.deque((np.ones(8192) for _ in range(3000 * (mode == "queue"))), 3000)
cache, history = {}, np.zeros(0)
request = json.dumps([{"id": index, "text": f"row {index}"} for index in range(2000)])


def summarize(rows):
    return [(row["id"] + 0.5, row["text"].upper()) for row in rows[:400]]  # RECORDS


for step in steps:
    rows = json.loads(request)
    features = np.ones((256, 256)) * step
    if mode == "records":
        kept.append(summarize(rows))
    if mode == "concat":
        history = np.concatenate([history[-(1 << 18) :] if fixed else history, features[:128].ravel()])  # CONCAT
    if mode == "buffers":
        kept.append(mmap.mmap(-1, 1 << 18))  # BUFFERS
        kept[-1].write(features[:128].tobytes())
    if mode == "queue":
        queue.append(np.ones(8192))
    if mode == "cache" and step % 150 not in cache:
        cache[step % 150] = features.copy()
    if mode == "epochs":
        kept = [*kept, features.copy()] if step % 120 else []
    if mode == "scalars":
        kept.append(float(features.mean()))
    if step >= 2:
        print("step" if step > 2 else "ready", flush=True)
    time.sleep(0.01)
