"""What PyTorch's operator callbacks cost, on the stand-in for CUDA."""

import statistics

from agent_costs import CUPTI, job, window


def launch_cost() -> float:
    """Microseconds for a launch by an operator of a module, beyond a CUPTI client that does nothing."""
    rounds, calls = 15, 20_000
    quality: dict[str, int] = {}
    launching = f"costs.module_launch_seconds({calls})"
    with job(True) as traced, job(False) as bare:
        for target in traced, bare:
            target.value("costs.module_launch_seconds(8)")
        bare.value(f"ctypes.CDLL('{CUPTI}').fakecuda_null_client()")
        with window(traced, quality):
            differences = [traced.value(launching) - bare.value(launching) for _ in range(rounds)]
    # Each round also fills its tensor.
    assert quality["gpu_events"] == rounds * (calls + 1), "dropping events would flatter the figure"
    return 1e6 * float(statistics.median(differences))


def slowdowns() -> list[float]:
    """Percent by which a step slows down in a window, after it, under torch.profiler, and with its processing."""
    ours, after, theirs, processed = [], [], [], []
    with job(True) as traced, job(False) as bare, job(False) as profiled:
        for target in traced, bare, profiled:
            target.value("costs.step_seconds()")
        for _ in range(9):
            quality: dict[str, int] = {}
            with window(traced, quality):
                inside = traced.value("costs.step_seconds()")
            assert quality["dropped_events"] == 0, "dropping events would flatter the figure"
            plain = bare.value("costs.step_seconds()")
            ours.append(inside / plain)
            after.append(traced.value("costs.step_seconds()") / plain)
            recording, in_all = profiled.value("costs.profiled_step_seconds(memory=False)")
            theirs.append(recording / plain)
            processed.append(in_all / plain)
    return [100 * (statistics.median(ratios) - 1) for ratios in (ours, after, theirs, processed)]
