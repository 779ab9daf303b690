"""Holds GIBIBYTES in small pages, and maps a page every millisecond. Usage: GIBIBYTES SECONDS

At the end it prints how long each call took that had to sleep, in seconds.
"""

import json
import mmap
import resource
import sys
import time

held = mmap.mmap(-1, int(sys.argv[1]) << 30, flags=mmap.MAP_PRIVATE)
held.madvise(mmap.MADV_NOHUGEPAGE)
for offset in range(0, len(held), mmap.PAGESIZE):
    held[offset] = 1
print("ready", flush=True)

delays, end = [], time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    sleeps, began = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw, time.monotonic()
    mmap.mmap(-1, mmap.PAGESIZE).close()
    # Not a call that was only preempted.
    if resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw > sleeps:
        delays.append(time.monotonic() - began)
    time.sleep(0.001)
print(json.dumps(delays))
