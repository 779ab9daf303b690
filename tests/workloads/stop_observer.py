"""Watches a thread that never sleeps by itself, until stdin closes, and prints what stops it had."""

import json
import os
import select
import sys
import time

task = f"/proc/{sys.argv[1]}/task/{sys.argv[1]}"
status, schedstat = (os.open(f"{task}/{name}", os.O_RDONLY) for name in ("status", "schedstat"))


def look():
    """Whether it is in a ptrace stop, and how often it has left a CPU of its own accord."""
    text = os.pread(status, 4096, 0)
    return b"State:\tt" in text, int(text.split(b"\nvoluntary_ctxt_switches:")[1].split()[0])


def time_asleep():
    """Neither on a CPU nor queued for one. The kernel's sums are exact only as it updates the first."""
    last = os.pread(schedstat, 99, 0).split()
    while (sums := os.pread(schedstat, 99, 0).split())[0] == last[0] or sums[1] != last[1]:
        last = sums
    return time.monotonic_ns() - int(sums[0]) - int(sums[1])


def microseconds_stolen():
    """By a hypervisor, from all CPUs. What it takes from the thread is in neither of those sums, and so looks like sleep."""
    with open("/proc/stat") as stat:
        return int(stat.readline().split()[8]) * 1_000_000 // os.sysconf("SC_CLK_TCK")


os.nice(-20)
stolen, asleep, (_, first) = microseconds_stolen(), time_asleep(), look()
print("ready", flush=True)
longest, began = 0, {}
while not select.select([sys.stdin], [], [], 0.0005)[0]:
    before = time.monotonic_ns()
    stopped, number = look()
    if stopped:
        # A thread shows as stopped just before it leaves its CPU, and so still has the number of its last stop.
        stop = number, os.pread(schedstat, 99, 0)
        longest = max(longest, before - began.setdefault(stop, time.monotonic_ns()))
found = {"stops": look()[1] - first, "longest_us": longest // 1000, "total_us": (time_asleep() - asleep) // 1000}
print(json.dumps({**found, "stolen_us": microseconds_stolen() - stolen}))
