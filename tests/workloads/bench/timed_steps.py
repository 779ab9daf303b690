"""Repeats one step until SIGTERM, then prints when each step ended.

`train` is the step of train_transformer.py. `spin` is pure Python, beside native threads that
sleep in pause().
"""

import argparse
import ctypes
import json
import os
import signal
import time

parser = argparse.ArgumentParser()
parser.add_argument("step", choices=["train", "spin"])
parser.add_argument("--parked", type=int, default=0)
args = parser.parse_args()

libc = ctypes.CDLL(None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
for _ in range(args.parked):
    assert libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None) == 0

if args.step == "train":
    import torch
    from train_transformer import build, train_step

    torch.set_num_threads(1)
    model, optimizer = build("cpu")

    def step():
        train_step(model, optimizer, "cpu")
else:

    def step():
        for _ in range(200_000):
            pass


for _ in range(10):
    step()
print("ready", os.getpid(), flush=True)
ends = []
while signal.SIGTERM not in signal.sigpending():
    step()
    ends.append(time.monotonic())
print(json.dumps(ends))
