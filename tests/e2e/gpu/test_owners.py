"""Who owns the memory: parameters, gradients and optimizer state, read from outside and compared with PyTorch's account."""

import json
import os
import pickle
from collections import Counter
from pathlib import Path

import browser
import interpreters
import pytest
from gpu_support import Job, environment, warnings_of
from support import WORKLOADS, folded, gpuprof, interrupt, report, wait_until

FILE = "capture.gpuprof"
ROLES = "parameters", "gradients", "optimizer_state", "buffers"
MARKERS = {f"[{role.replace('_', ' ')}]": role for role in ROLES}
LONG = pytest.mark.long


def start(processes, device, *flags, torch="torch", **variables):
    command = interpreters.find(torch), WORKLOADS / "memory/training_state.py", device, flags
    return processes.start(command, env={**(environment(None) if device == "cuda" else os.environ), **variables})


def truth_of(job):
    return json.loads(job.stdout.readline().removeprefix("ready"))


def nonzero(counts):
    return {role: counts[role] for role in ROLES if counts.get(role)}


def owners_by_pool(result):
    return {pool["pool"]: pool["owners"] for pool in result["memory"] if pool["owners"]}


def totals_of(result):
    return {pool: nonzero(owners) for pool, owners in owners_by_pool(result).items()}


def marked_bytes(file, *flags):
    """By role, of the stacks that end in an owner's marker."""
    sums = Counter()
    for stack, value in folded(file, *flags).items():
        if stack[-1] in MARKERS:
            assert stack[0] == "[unattributed]"
            sums[MARKERS[stack[-1]]] += value
    return sums


def capture_steps(processes, job):
    """Injects late, and records until the optimizer has been seen at work for a while."""
    profiler = processes.profiler(job.pid, "--memory", "--inject", "--no-native")
    in_step = lambda: sum(n for stack, n in folded(FILE, "--metric", "samples").items() if "optimizer.py" in str(stack))  # noqa: E731
    wait_until(lambda: in_step() >= 40, pause=0.5)
    return interrupt(profiler)[0]


def check_modules(owners, pool, truth):
    for module in owners["modules"]:
        prefix = f"{pool} {module['name']}"
        inside = [
            Counter(own)
            for name, own in truth["modules"].items()
            if f"{name}.".startswith(f"{prefix}." if module["name"] else prefix)
        ]
        assert nonzero(module) == nonzero(sum(inside, Counter())), module
    assert {f"{pool} {module['name']}" for module in owners["modules"]} >= {
        name for name in truth["modules"] if name.startswith(pool)
    }


@pytest.mark.parametrize(
    "torch, device, flags",
    [
        ("torch", "cuda", ""),
        pytest.param("torch", "cpu", "--wrap ddp", marks=LONG),
        ("torch-2.1", "cpu", "--wrap ddp"),
        pytest.param("torch-2.1", "cpu", "--keep-gradients", marks=LONG),
        pytest.param("torch", "cpu", "", marks=LONG),
        pytest.param("torch", "cuda", "--keep-gradients", marks=LONG),
        pytest.param("torch", "cuda", "--wrap ddp", marks=LONG),
        pytest.param("torch-2.1", "cpu", "", marks=LONG),
        pytest.param("torch-2.11", "cuda", "", marks=LONG),
    ],
)
def test_an_adamw_job_that_is_injected_late(processes, torch, device, flags):
    job = start(processes, device, flags.split(), torch=torch)
    truth = truth_of(job)
    printed = capture_steps(processes, job)
    result = report(FILE, "--metric", "live", "--pool", device)
    assert totals_of(result) == truth["totals"] and "optimizer" not in warnings_of(result)
    for pool, owners in owners_by_pool(result).items():
        check_modules(owners, pool, truth)
    assert "    parameters 2." in printed and ", optimizer state 5." in printed

    # Gradients that the window allocated have stacks of their own.
    old = {role: size for role, size in truth["totals"][device].items() if flags or role != "gradients"}
    pool = next(pool for pool in result["memory"] if pool["pool"] == device)
    assert marked_bytes(FILE, "--metric", "live", "--pool", device) == old
    assert marked_bytes(FILE, "--metric", "peak", "--pool", device) == old
    assert result["total"] == pool["end"]["allocated"]
    assert report(FILE, "--metric", "peak", "--pool", device)["total"] == pool["peak"]["allocated"]
    rows = report(FILE, "--metric", "live", "--pool", device, "--by", "module")["rows"]
    frozen = next(row for row in rows if row["name"] == "frozen")
    assert frozen["total"] >= truth["modules"][f"{device} frozen"]["parameters"]

    if (torch, device, flags) == ("torch", "cuda", ""):
        check_the_page_and_the_export(pool, old)


def check_the_page_and_the_export(pool, old):
    gpuprof("export", FILE, "-o", "memory.pickle")
    assert marked_bytes("memory.pickle") == old
    gpuprof("view", FILE, "--no-open")
    with browser.opened("capture.html") as page:
        lines = browser.wait_for(page, lambda: page.find_elements("css selector", "#memory-lines li"))
        held = {line.text.partition("]")[0] + "]": int(line.get_attribute("data-value")) for line in lines}
        assert (held["[parameters]"], held["[optimizer state]"]) == (old["parameters"], old["optimizer_state"])
        assert page.find_element("id", "memory-owners").text.startswith("parameters 2.")


@LONG
@pytest.mark.parametrize("wrap", ["fsdp1", "fsdp2"])
def test_each_rank_of_fsdp_has_its_shards(processes, wrap):
    jobs = [start(processes, "cpu", "--wrap", wrap, RANK=str(rank), WORLD_SIZE="2") for rank in (0, 1)]
    truth, _ = [truth_of(job) for job in jobs]
    capture_steps(processes, jobs[0])
    found, expected = totals_of(report(FILE))["cpu"], truth["totals"]["cpu"]
    assert found["optimizer_state"] == expected["optimizer_state"]
    # For most of each step, some parameters are gathered, and have whole gradients.
    for role in "parameters", "gradients":
        assert expected[role] <= found[role] <= 3 * expected[role]


@LONG
def test_nothing_counts_twice_in_a_job_that_is_watched_from_its_start():
    command = interpreters.find("torch-2.1"), WORKLOADS / "memory/training_state.py", "cpu", "--steps", 100
    printed = gpuprof("run", "--memory", "--no-native", "-o", FILE, "--", command).stdout
    assert totals_of(report(FILE)) == json.loads(printed.splitlines()[0].removeprefix("ready"))["totals"]
    assert not marked_bytes(FILE, "--metric", "peak")


IDLE_JOB = """
    import torch
    from memory.training_state import Net, held
    class Trainer: pass
    trainer = Trainer()
    trainer.net = net = Net().cuda()
    other = torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
    net(torch.arange(8, device="cuda")).sum().backward()
"""


def test_a_job_that_waits(processes, torch_python):
    job = Job(processes, None, python=torch_python, memory_mb=512)
    job.run(IDLE_JOB)
    assert "no optimizer was found" in gpuprof("snapshot", "-p", job.pid, "--inject", "-o", FILE).stderr
    job.run("trainer.optimizers = [torch.optim.AdamW(net.parameters())]; trainer.optimizers[0].step()")
    truth = json.loads(job.value("__import__('json').dumps(held(net, trainer.optimizers[0]))"))
    on_gpu = truth["totals"]["cuda"]

    printed = gpuprof("snapshot", "-p", job.pid, "-o", "now.pickle")
    assert "blocks.1.0 (Linear)" in printed.stdout and "warning" not in printed.stderr
    owners = owners_by_pool(report("now.pickle.gpuprof"))["cuda"]
    assert nonzero(owners) == on_gpu == marked_bytes("now.pickle.gpuprof", "--metric", "live")
    assert owners["rest"] + sum(on_gpu.values()) == job.value("torch.cuda.memory_allocated()")
    check_modules(owners, "cuda", truth)
    blocks = [
        block for segment in pickle.loads(Path("now.pickle").read_bytes())["segments"] for block in segment["blocks"]
    ]
    assert set(MARKERS) <= {block["frames"][0]["name"] for block in blocks if block["frames"]}

    # No allocation at all, and then one that fails.
    gpuprof("capture", "-p", job.pid, "--memory", "-d", 0.3, "-o", FILE)
    assert totals_of(report(FILE)) == truth["totals"]
    profiler = processes.profiler(job.pid, "--memory")
    wait_until(lambda: totals_of(report(FILE)))
    job.run("try: torch.empty(1 << 30, device='cuda')\nexcept RuntimeError: pass")
    job.run("kept = torch.empty(1 << 20, device='cuda'); net.zero_grad()")
    interrupt(profiler)
    assert "from optimizer state" in report(FILE)["findings"][0]["text"]
    assert marked_bytes(FILE, "--metric", "peak") == on_gpu
    assert marked_bytes(FILE, "--metric", "live") == {role: on_gpu[role] for role in ROLES if role != "gradients"}
    assert report(FILE, "--metric", "live")["total"] == job.value("torch.cuda.memory_allocated()")
