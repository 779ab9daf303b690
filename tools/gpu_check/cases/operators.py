"""GPU work has its operator, and backward work its forward line and module."""

import re
from collections import Counter

from gpu_check.findings import Findings
from gpu_check.rig import Rig

STEPS = 5
BACKWARD_OF = "[backward of]"


def bare_name(kernel: str) -> str:
    """The two profilers spell namespaces and arguments differently."""
    return re.split(r"[<(]", kernel.replace("(anonymous namespace)", ""))[0].strip().rpartition("::")[2].split()[-1]


def operators(rig: Rig, found: Findings) -> None:
    job = rig.take_job()
    job.call("training.train", 2)
    with rig.window(job) as capture:
        job.call("training.train", STEPS)
    capture.require_complete(found)
    times = {row["name"]: row["self"] for row in capture.report(by="op")["rows"]}
    found.between("% with an operator", 100 - 100 * times.get("[no operator]", 0) / sum(times.values()), 98, 100)

    ours: Counter[tuple[str, str]] = Counter()
    for row in capture.report()["rows"]:
        *_, operator, kernel = row["name"].split(";")
        ours[operator, bare_name(kernel)] += row["events"]
    job.call("kineto.start", True)
    job.call("training.train", STEPS)
    pairs = job.call("kineto.stop_with_operators", str(rig.new_file("json")))
    theirs = Counter((operator, bare_name(kernel)) for operator, kernel in pairs)
    found.between("compared", len(pairs), 10 * STEPS)
    found.equal("only ours", sorted(ours - theirs), [])
    found.equal("only torch.profiler's", sorted(theirs - ours), [])
    found.equal("exit status", job.finish(), 0)


def backward(rig: Rig, found: Findings) -> None:
    job = rig.shared_job()
    job.call("training.train", 2)
    with rig.window(job) as capture:
        job.call("training.train", STEPS)

    def tied(mark: str, word: str) -> int:
        return sum(row["events"] for row in capture.rows(mark) if word in row["name"].partition(BACKWARD_OF)[2])

    found.equal("of tanh", tied("ACTIVATION", "tanh_backward"), STEPS)
    # The first layer's input needs no gradient.
    found.between("products of the first layer", tied("FIRST LAYER", "AddmmBackward0;aten::mm"), STEPS)
    found.between("of the second", tied("SECOND LAYER", "AddmmBackward0;aten::mm"), 2 * STEPS)
    every = [row for row in capture.report()["rows"] if BACKWARD_OF in row["name"]]
    found.equal("not under backward()", [row["name"] for row in every if row not in capture.rows("BACKWARD")], [])
    placed = {row["name"] for mark in ("FORWARD", "BACKWARD", "UPDATE") for row in capture.rows(mark)}
    found.equal("elsewhere", sum(row["events"] for row in capture.report()["rows"] if row["name"] not in placed), 0)
    found.equal("update", capture.events("UPDATE"), 4 * STEPS)

    modules = {row["name"]: row for row in capture.report(by="module")["rows"]}
    for name, mark in (("first", "FIRST LAYER"), ("second", "SECOND LAYER")):
        on_line = sum(row["self"] for row in capture.rows(mark) if BACKWARD_OF in row["name"])
        found.between(
            f"backward us of {name}", modules.get(name, {}).get("backward", 0), 0.99 * on_line, 1.01 * on_line
        )
    capture.require_complete(found)
