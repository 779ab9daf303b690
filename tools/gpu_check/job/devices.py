"""Work on each of several GPUs."""

import torch  # type: ignore[import-not-found]


def uuids() -> list[str]:
    """By ordinal. Empty if this PyTorch does not tell."""
    devices = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    return [f"GPU-{device.uuid}" for device in devices if hasattr(device, "uuid")]


def launch(counts: list[int]) -> None:
    for ordinal, count in enumerate(counts):
        tensor = torch.empty(8, device=f"cuda:{ordinal}")
        for _ in range(count):
            tensor.sin_()
        torch.cuda.synchronize(ordinal)
