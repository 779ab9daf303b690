"""The registry. A case takes a Rig and a Findings, and must pass when it is run alone."""

from gpu_check.cases import (
    clock,
    cost,
    devices,
    graph_stacks,
    graphs,
    launches,
    memory,
    operators,
    torch_profiler,
    waits,
    ways_in,
)
from gpu_check.known_bugs import GRAPH_IDS, ZERO_TIMESTAMPS
from gpu_check.runner import Case

# Starting PyTorch takes seconds, so the order lets most cases inherit a job from the one before.
CASES = [
    Case("graph", graphs.first_window),
    Case("eager", launches.eager),
    Case("backward", operators.backward),
    Case("driver-launch", launches.driver),
    Case("triton", launches.triton, timeout=120),
    Case("repeated-windows", launches.repeated_windows),
    Case("correlation", launches.correlation),
    Case("queued-kernels", launches.queued),
    Case("host-release", waits.host_release),
    Case("cpu-loop", waits.cpu_loop),
    Case("deep-queue", waits.deep_queue),
    Case("nvtx", launches.nvtx),
    Case("clock", clock.plain),
    Case("memory", memory.allocations),
    Case("snapshot", memory.snapshot),
    Case("graph-reattach", graphs.reattach, known_bug=GRAPH_IDS),
    Case("graph-memory", graphs.memory, timeout=120, known_bug=GRAPH_IDS),
    Case("device-uuid", devices.identity),
    Case("device-order", devices.order),
    Case("graph-stacks-before", graph_stacks.before_window),
    Case("operators", operators.operators),
    Case("profiler-afterwards", torch_profiler.afterwards),
    Case("slowdown", cost.slowdown),
    Case("profiler-takes-over", torch_profiler.takes_over),
    Case("profiler-left-alone", torch_profiler.left_alone),
    Case("clock-after-profiler", clock.after_profiler, known_bug=ZERO_TIMESTAMPS),
    Case("injected", ways_in.injected),
    Case("graph-stacks", graph_stacks.in_window),
    Case("attach-in-long-kernel", waits.attach_in_long_kernel),
    Case("forked-worker", ways_in.forked_worker),
    Case("expandable-segments", memory.expandable_segments),
    Case("injection-path", ways_in.injection_path),
    Case("run", ways_in.run),
]
