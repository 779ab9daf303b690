"""A loop of three waits, so that its times hardly depend on the machine's load. The argument is the first one's."""

import sys
import time


def load(seconds):
    time.sleep(seconds)  # planted


def step(seconds):
    load(seconds)
    time.sleep(0.01)
    time.sleep(0.01)


print("ready", flush=True)
while True:
    step(float(sys.argv[1]))
