"""The job of tools/demo: a loop that loads, transforms and saves, beside a thread that checksums."""

import ctypes
import hashlib
import json
import threading
import time
import zlib

PR_SET_PTRACER, PR_SET_PTRACER_ANY = 0x59616D61, -1


def load_batch() -> list[int]:
    time.sleep(0.01)
    return list(range(40_000))


def transform(batch: list[int]) -> list[int]:
    return sorted(batch, key=lambda value: value * 7919 % 10_007)


def save(batch: list[int]) -> bytes:
    return zlib.compress(json.dumps(batch).encode())


def checksum_forever() -> None:
    while True:
        hashlib.sha256(bytes(8_000_000))
        time.sleep(0.1)


def main() -> None:
    # Lets the demo attach without root on systems that have Yama, such as Ubuntu.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(PR_SET_PTRACER_ANY))
    threading.Thread(target=checksum_forever, name="checksum", daemon=True).start()
    print("ready", flush=True)
    end = time.monotonic() + 60
    while time.monotonic() < end:
        save(transform(load_batch()))


if __name__ == "__main__":
    main()
