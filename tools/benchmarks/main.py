"""Prints the tables of docs/performance.md. Exits with 1 if a requirement is missed."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import advice as following_advice
import agent_costs
import analysis_costs
import collective_costs
import fleet_costs
import host_costs
import memory_costs
import module_costs
import operator_costs
import overhead
import recorder_costs
import sampling
import usage_costs
from profilers import CACHE, NoResult, observe

SPIES = ["py-spy", "py-spy --nonblocking"]


@dataclass
class Limit:
    """A bound on gpuprof's figure, or with a peer on its ratio to that peer's."""

    at_least: bool
    value: float
    peer: str = ""

    def judge(self, figures: dict[str, float | None]) -> tuple[str, bool]:
        ours, theirs = figures["gpuprof"], figures.get(self.peer, 1.0)
        text = f"{'≥' if self.at_least else '≤'} {self.value:g}" + (f"× {self.peer}" if self.peer else "")
        if ours is None or not theirs:
            return text, False
        ratio = ours / theirs
        met = ratio >= self.value if self.at_least else ratio <= self.value
        return text + (f" (is {ratio:.2f}×)" if self.peer else ""), met


@dataclass
class Comparison:
    measure: Callable[[sampling.Run], float]
    python: str
    peers: list[str]
    limit: Limit
    other_limit: Limit | None = None


# Each peer runs on the newest of these interpreters that it can read.
COMPARISONS = [
    Comparison(
        sampling.rate,
        "3.15",
        ["Tachyon", "last release"],
        Limit(True, 1.5, "Tachyon"),
        Limit(True, 1.4, "last release"),
    ),
    Comparison(sampling.rate, "3.12", ["Austin", "py-spy"], Limit(True, 8, "Austin")),
    *(Comparison(sampling.rate, old, ["Austin"], Limit(True, 2, "Austin")) for old in ("3.10", "3.9", "3.8")),
    Comparison(sampling.rate32, "3.15", ["Tachyon"], Limit(True, 8, "Tachyon")),
    Comparison(
        sampling.native, "3.12", ["py-spy", "perf", "ptrace"], Limit(True, 30, "py-spy"), Limit(True, 1, "perf")
    ),
    Comparison(sampling.stall, "3.12", ["py-spy", "ptrace"], Limit(False, 0.2, "py-spy"), Limit(False, 0.5, "ptrace")),
    Comparison(sampling.stops, "3.12", [], Limit(False, 0)),
    *(Comparison(sampling.native_torn, python, [], Limit(False, 0)) for python in ("3.15", "3.12")),
    *(Comparison(sampling.native_whole, python, [], Limit(True, 100)) for python in ("3.15", "3.12")),
    *(Comparison(sampling.native_bias, python, ["ptrace"], Limit(False, 1)) for python in ("3.15", "3.12")),
    Comparison(sampling.torn, "3.15", ["Tachyon"], Limit(False, 0.1)),
    Comparison(sampling.torn, "3.12", ["Austin", *SPIES], Limit(False, 0.1)),
    Comparison(sampling.whole, "3.15", [], Limit(True, 60)),
    Comparison(sampling.whole, "3.12", [], Limit(True, 60)),
    Comparison(sampling.bias, "3.15", ["Tachyon"], Limit(False, 3)),
    Comparison(sampling.bias, "3.12", ["Austin", *SPIES], Limit(False, 3)),
]

Cost = tuple[str, float, Limit]


def slowdown() -> Iterator[Cost]:
    interrupt_us = sampling.stall(partial(observe, CACHE / "conda-3.12/bin/python", "gpuprof"))
    for is_full, where in (False, ""), (True, " with every core busy"):
        found = overhead.slowdown(overhead.TORCH, ["train"], is_full)
        yield f"slowdown of train_transformer.py{where}, by its steps, %", found.by_steps, Limit(False, 1)
        yield "the same, by the time taken from it, %", found.by_time_taken(interrupt_us), Limit(False, 1)
        yield "its rate, Hz", found.rate_hz, Limit(True, 95)


def asleep() -> Iterator[Cost]:
    for sampler in "bpf", "ptrace":
        for ranks, limit in (8, 3), (80, 25):
            found = overhead.sleeping_host(ranks, sampler)
            what = (
                f"gpu_host.py with {ranks} ranks and {sampler} ({found.start_seconds:.1f} CPU-seconds to start and end)"
            )
            yield f"{what}, % of a core", found.percent, Limit(False, limit)
            yield "its rate, Hz", found.rate_hz, Limit(True, 95)
            yield "its peak memory, MB", found.megabytes, Limit(False, 200)


def crowded() -> Iterator[Cost]:
    longest, stops = overhead.longest_stop()
    yield f"the longest of {stops:,} stops with ptrace on a host of 80 ranks, ms", longest, Limit(False, 10)


def modules() -> Iterator[Cost]:
    for native, frames in ((False, "Python"), (True, "native")):
        what = f"the rate of sampling {frames} stacks with the names of modules, % of that without"
        yield what, module_costs.share_of_rate(native), Limit(True, 80)


def parked() -> Iterator[Cost]:
    found = overhead.slowdown(CACHE / "conda-3.12/bin/python", ["spin", "--parked", "160"])
    yield "slowdown beside 160 parked native threads, %", found.by_steps, Limit(False, 3)
    yield "its rate, Hz", found.rate_hz, Limit(True, 95)


def memory() -> Iterator[Cost]:
    short, long, wait = overhead.footprint()
    yield "peak memory for 5 s of train_transformer.py, MB", short, Limit(False, 200)
    yield "the same for 50 s, MB", long, Limit(False, 200)
    yield "time beyond the window until the summary, s", wait, Limit(False, 2)


def pages() -> Iterator[Cost]:
    longest, percent = usage_costs.mmap_delays(4)
    yield "the longest that counting the pages of a process of 4 GiB delays its `mmap`, ms", longest, Limit(False, 200)
    yield "the share of 30 s that it loses by all such delays, %", percent, Limit(False, 1.5)


def operators() -> Iterator[Cost]:
    error, rooted = overhead.operators()
    yield "worst of the five largest operators against torch.profiler, points", error, Limit(False, 5)
    yield "native stacks that reach the root, %", rooted, Limit(True, 99)


def launch() -> Iterator[Cost]:
    ours, pytorchs = agent_costs.launch_cost()
    yield "the agent's own work for a launch 60 frames deep, µs", ours, Limit(False, 2)
    yield f"the same over PyTorch's stack capture alone ({pytorchs:.2f} µs)", ours / pytorchs, Limit(False, 1)


def callbacks() -> Iterator[Cost]:
    text = "the agent's own work for a launch 60 frames deep, with its operator, module and node, µs"
    yield text, operator_costs.launch_cost(), Limit(False, 2)
    ours, after, theirs, processed = operator_costs.slowdowns()
    text = f"slowdown of train_transformer.py ({ours:.0f}%) over that by torch.profiler with stacks ({theirs:.0f}%)"
    yield text, ours / theirs, Limit(False, 0.25)
    yield f"the same, with torch.profiler's processing ({processed:.0f}%)", ours / processed, Limit(False, 0.25)
    yield "its slowdown after the window, %", after, Limit(False, 3)


def events() -> Iterator[Cost]:
    yield "events a second that reach the file with none dropped", agent_costs.throughput(), Limit(True, 500_000)


def agent_memory() -> Iterator[Cost]:
    yield "added to the target with every buffer and table full, MB", agent_costs.memory(), Limit(False, 32)


def idle() -> Iterator[Cost]:
    yield "added to the start of a process by the preload, ms", agent_costs.start_cost(), Limit(False, 1)
    percent, wakeups = agent_costs.idle_cost()
    yield "slowdown of bare launches by the idle agent, %", percent, Limit(False, 2)
    yield "wake-ups of its thread meanwhile", wakeups, Limit(False, 0)


def allocation() -> Iterator[Cost]:
    yield (
        "the agent's work for an allocation and its free 60 frames deep, µs",
        memory_costs.allocation_cost(),
        Limit(False, 2),
    )
    ours, theirs = memory_costs.slowdowns()
    yield f"slowdown by `--memory` ({ours:.0f}%) over torch.profiler's ({theirs:.0f}%)", ours / theirs, Limit(False, 1)


def host() -> Iterator[Cost]:
    for what, ours, theirs in host_costs.slowdowns():
        yield f"slowdown by `--memory` of a loop of {what} (by memray: {theirs:.0f}%), %", ours, Limit(False, 5)


def analysis() -> Iterator[Cost]:
    seconds, megabytes = memory_costs.analysis_cost()
    yield "the summary of 10 million allocations and frees, s", seconds, Limit(False, 10)
    yield "its peak memory, MB", megabytes, Limit(False, 1000)


def breakdown() -> Iterator[Cost]:
    ours, theirs = analysis_costs.breakdown_seconds()
    text = f"HTA's time for the breakdown of cuda_graphs.json.gz ({theirs:.2f} s) over gpuprof's ({ours:.3f} s)"
    yield text, theirs / ours, Limit(True, 20)


def size() -> Iterator[Cost]:
    for device, where in ("cpu", "the CPU"), ("cuda", "the stand-in for CUDA"):
        ours, theirs = analysis_costs.file_sizes(device)
        text = f"torch.profiler's trace with stacks ({theirs / 1e6:.1f} MB) over a capture ({ours / 1e3:.0f} kB)"
        yield f"{text}, of the same steps on {where}", theirs / ours, Limit(True, 20)


def report() -> Iterator[Cost]:
    seconds, megabytes = analysis_costs.report_usage(analysis_costs.capture_of(10_000_000))
    yield "`report --json` of 10 million launches and kernels, s", seconds, Limit(False, 10)
    yield "its peak memory, MB", megabytes, Limit(False, 1000)


def scaling() -> Iterator[Cost]:
    for what, make, amount in (
        ("a capture of 10 million events over that of one million", analysis_costs.capture_of, 1_000_000),
        ("a trace of ten times cuda_graphs.json.gz over that of one", analysis_costs.repeated_trace, 1),
    ):
        small, large = (analysis_costs.report_usage(make(times * amount)).seconds for times in (1, 10))
        yield f"the time to report {what}", large / small, Limit(False, 13)


def stacks() -> Iterator[Cost]:
    files = [analysis_costs.capture_of_new_code(seconds) for seconds in (6, 60)]
    small, large = map(analysis_costs.report_usage, files)
    small_size, large_size = (file.stat().st_size / 1e6 for file in files)
    text = f"the time to report 60 s of new_code.py at 20 kHz ({large_size:.1f} MB) over 6 s ({small_size:.1f} MB)"
    yield text, large.seconds / small.seconds, Limit(False, round(1.3 * large_size / small_size, 1))
    # The limit is 300 MB for a capture of 17 MB. How many stacks a minute yields depends on the machine.
    yield "the peak memory for the larger, MB", large.megabytes, Limit(False, round(300 * large_size / 17))


def page() -> Iterator[Cost]:
    yield "opening the page of a million events in Chromium, s", analysis_costs.page_seconds(1_000_000), Limit(False, 3)


def daemon() -> Iterator[Cost]:
    percent, megabytes = fleet_costs.idle_daemon()
    yield "the idle daemon's share of a core, %", percent, Limit(False, 0.1)
    yield "its resident memory, MB", megabytes, Limit(False, 30)


def recorder() -> Iterator[Cost]:
    yield "standstill of a recorded job with BPF, %", recorder_costs.standstill(has_bpf=True), Limit(False, 0.1)
    yield "the same with ptrace, %", recorder_costs.standstill(has_bpf=False), Limit(False, 0.3)
    percent, megabytes = recorder_costs.daemon_cost()
    yield "the daemon, recording gpu_host.py with one spinning rank, % of a core", percent, Limit(False, 2)
    yield "its resident memory, MB", megabytes, Limit(False, 150)


def incident() -> Iterator[Cost]:
    yield "from a stall's start to its incident, s", recorder_costs.seconds_to_incident(), Limit(False, 10)


def recall() -> Iterator[Cost]:
    seconds, megabytes = recorder_costs.last_hour_usage()
    yield "capture --last 1h of eight ranks, with its summary, s", seconds, Limit(False, 5)
    yield "its peak memory, with the daemon's, MB", megabytes, Limit(False, 500)


def ring() -> Iterator[Cost]:
    yield "disk for train_transformer.py, MB an hour", recorder_costs.megabytes_an_hour(), Limit(False, 10)


def fleet() -> Iterator[Cost]:
    yield "a dump from 200 daemons over mutual TLS, s", fleet_costs.dump_seconds(200), Limit(False, 3)


def ranks() -> Iterator[Cost]:
    seconds, megabytes = fleet_costs.comparison_usage(1024)
    yield "merging and comparing the captures of 1,024 ranks, s", seconds, Limit(False, 30)
    yield "its peak memory, MB", megabytes, Limit(False, 2000)


def collective() -> Iterator[Cost]:
    whole, operator = collective_costs.call_costs()
    text = f"the agent's work for a collective ({whole:.2f} µs) beyond that for any operator with a launch, µs"
    yield text, whole - operator, Limit(False, 2)


def matching() -> Iterator[Cost]:
    small, large = collective_costs.matching_usage(1000, 10_000)
    yield "`report --by collective` of 10,000 ranks with 1,000 collectives each, s", large.seconds, Limit(False, 30)
    yield "its peak memory, MB", large.megabytes, Limit(False, 2000)
    yield "its time over that for 1,000 ranks", large.seconds / small.seconds, Limit(False, 13)


def advice() -> Iterator[Cost]:
    for case, speedup in following_advice.speedups():
        yield f"the speed of {case.name} after the advice of `{case.kind}`, over before", speedup, Limit(True, 1.1)


COSTS = [slowdown, parked, memory, pages, operators, launch, events, agent_memory, idle, allocation, host, analysis]
COSTS += [breakdown, size, report, scaling, stacks, page, daemon, fleet, ranks, advice, callbacks, modules]
COSTS += [collective, matching, asleep, crowded, recorder, ring, incident, recall]


def number(value: float | None) -> str:
    return "no result" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"


def compare(comparison: Comparison, rounds: int) -> dict[str, float | None]:
    """The median of several rounds, in each of which the profilers take turns."""
    python = CACHE / f"conda-{comparison.python}/bin/python"
    values: dict[str, list[float]] = {name: [] for name in ["gpuprof", *comparison.peers]}
    for _ in range(rounds):
        for name, results in values.items():
            try:
                results.append(comparison.measure(partial(observe, python, name)))
            except (NoResult, ZeroDivisionError):
                print(f"{name} gave no result in one round", file=sys.stderr)
    return {name: statistics.median(results) if results else None for name, results in values.items()}


def print_row(cells: list[str], limit: Limit, figures: dict[str, float | None]) -> bool:
    required, met = limit.judge(figures)
    print("| " + " | ".join([*cells, required, "yes" if met else "NO"]) + " |", flush=True)
    return met


def main() -> int:
    names = [*dict.fromkeys(c.measure.__name__ for c in COMPARISONS), *(cost.__name__ for cost in COSTS)]
    parser = argparse.ArgumentParser("tools/bench", description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"of {', '.join(names)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="of each comparison (default: 3)")
    args = parser.parse_args()
    if unknown := set(args.measures) - set(names):
        parser.error(f"unknown measure {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    wanted = args.measures or names

    results = []
    if comparisons := [c for c in COMPARISONS if c.measure.__name__ in wanted]:
        print("| Measure | Python | gpuprof | Peers | Required | Met |\n|---|---|---|---|---|---|")
    for comparison in comparisons:
        figures = compare(comparison, args.rounds)
        peers = "; ".join(f"{peer} {number(figures[peer])}" for peer in comparison.peers)
        cells = [f"`{comparison.measure.__name__}`", comparison.python, number(figures["gpuprof"]), peers]
        results += [print_row(cells, limit, figures) for limit in (comparison.limit, comparison.other_limit) if limit]
    if costs := [cost for cost in COSTS if cost.__name__ in wanted]:
        print("\n| Measure | What | gpuprof | Required | Met |\n|---|---|---|---|---|")
    for cost in costs:
        for text, value, limit in cost():
            results.append(print_row([f"`{cost.__name__}`", text, number(value)], limit, {"gpuprof": value}))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
