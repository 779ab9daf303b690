"""A kernel that Triton compiles, and launches through the driver."""

import torch  # type: ignore[import-not-found]
import triton  # type: ignore[import-not-found]
import triton.language as tl  # type: ignore[import-not-found]

x = torch.zeros(1024, device="cuda")


# Triton reads annotations as the arguments' types on the device.
@triton.jit
def add_one(pointer):  # type: ignore[no-untyped-def]
    places = pointer + tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(places, tl.load(places) + 1)


def launch(count: int) -> float:
    x.zero_()
    for _ in range(count):
        add_one[(4,)](x)  # TRITON
    return float(x[-1].item())
