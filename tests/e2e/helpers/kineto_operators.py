"""Which operator launched each piece of GPU work, by a trace in Kineto's format."""

import collections
import json
import re
from pathlib import Path

EVALUATE = "autograd::engine::evaluate_function: "
WORK = "kernel", "gpu_memcpy", "gpu_memset"


def kernel_of(name):
    """Without the types, which gpuprof spells otherwise."""
    return re.split(r"[<(]", name.replace("(anonymous namespace)", "").removeprefix("void "))[0]


def launches(file):
    """For each piece of work, its name and the operators around its launch, outermost first."""
    events = [event for event in json.loads(Path(file).read_text())["traceEvents"] if event["ph"] == "X"]
    work = {event["args"]["correlation"]: kernel_of(event["name"]) for event in events if event["cat"] in WORK}
    threads = collections.defaultdict(list)
    for event in events:
        if event["cat"] in ("cpu_op", "cuda_runtime", "cuda_driver") and "sampled" not in event.get("args", {}):
            threads[event["tid"]].append(event)
    for calls in threads.values():
        around = []
        for call in sorted(calls, key=lambda call: (call["ts"], -call["dur"])):
            around = [outer for outer in around if outer["ts"] + outer["dur"] > call["ts"]]
            if call["cat"] == "cpu_op":
                around.append(call)
            elif name := work.pop(call["args"].get("correlation"), None):
                yield name, list(around)


def with_shapes(file):
    def tensors(operator):
        pairs = zip(operator["args"].get("Input type", []), operator["args"].get("Input Dims", []), strict=True)
        # torch.profiler leaves out all of a list of more than 30 tensors, and gpuprof the rest.
        return str([(kind, dims) for kind, dims in pairs if dims and len(dims) <= 30])

    return collections.Counter((name, around[-1]["name"], tensors(around[-1])) for name, around in launches(file))


def with_forward(file):
    """The forward operator is the last to begin with the node's sequence number, as Kineto has it."""
    operators = [event for event in json.loads(Path(file).read_text())["traceEvents"] if event.get("cat") == "cpu_op"]
    operators = [event for event in sorted(operators, key=lambda e: e["ts"]) if "Sequence number" in event["args"]]
    forward = {e["args"]["Sequence number"]: e["name"] for e in operators if e["args"]["Fwd thread id"] == 0}
    return collections.Counter(
        (name, around[-1]["name"], forward.get(around[0]["args"].get("Sequence number")))
        if around[0]["name"].startswith(EVALUATE)
        else (name, around[-1]["name"], None)
        for name, around in launches(file)
    )
