"""Allocations whose sizes PyTorch itself can confirm."""

import torch  # type: ignore[import-not-found]

MIB = 1 << 20
kept: list[object] = []


def reset() -> None:
    kept.clear()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def allocate(count: int) -> None:
    for _ in range(count):
        kept.append(torch.empty(32 * MIB, dtype=torch.uint8, device="cuda"))  # KEPT
    torch.empty(128 * MIB, dtype=torch.uint8, device="cuda")  # TEMPORARY


def run_out() -> bool:
    try:
        torch.empty(1 << 42, dtype=torch.uint8, device="cuda")  # TOO_LARGE
    except torch.cuda.OutOfMemoryError:
        return True
    return False


def is_expandable() -> bool:
    return all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())


def totals() -> list[int]:
    return [torch.cuda.memory_allocated(), torch.cuda.memory_reserved()]


def keep_history(on: bool) -> None:
    torch.cuda.memory._record_memory_history("all" if on else None, stacks="python")
