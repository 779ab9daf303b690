"""The commands of docs/recipes.md, each on a job that has its trouble, and the manual's links."""

import os
import re
import shlex
import signal
from pathlib import Path

import fakecuda
import pytest
from support import ROOT, WORKLOADS, children_of, gpuprof, marked_line

RECIPES = dict(section.split("\n", 1) for section in (ROOT / "docs/recipes.md").read_text().split("\n## ")[1:])
TORCHRUN = "-m torch.distributed.run --nproc-per-node 3 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0".split()
TORCHRUN += ["--local-addr", "127.0.0.1"]

# What starts the job, its workload and flags, and the mark of the line to blame.
JOBS = {
    "It is slow": ([], "slow_loader.py", [], "PLANTED"),
    "It hangs": (TORCHRUN, "ddp_straggler.py", ["--hang"], "HANG"),
    "It runs out of memory": ([], "tensor_leak.py", [], "LEAK"),
    "One rank is slow": (TORCHRUN, "ddp_straggler.py", [], "STRAGGLER"),
}


@pytest.mark.parametrize("title", sorted({*RECIPES, *JOBS} - {"It happened last night"}))  # See test_incidents.py.
@pytest.mark.alone
def test_a_recipe_leads_to_the_line(processes, torch_python, request, title):
    launcher, workload, flags, mark = JOBS[title]
    variables = fakecuda.environment() if "memory" in title else None
    job = processes.ready(torch_python, launcher, WORKLOADS / workload, "--seconds", 200, flags, env=variables)
    # torchrun puts each rank in a process group of its own.
    for rank in children_of(job.pid) if launcher else []:
        request.addfinalizer(lambda rank=rank: os.kill(rank, signal.SIGKILL))

    lines = "".join(re.findall(r"```sh\n(.*?)```", RECIPES[title], re.DOTALL)).splitlines()
    printed = {line: gpuprof(*shlex.split(line.replace("4242", str(job.pid)))[1:]).stdout for line in lines}
    summary = next(text for line, text in printed.items() if line.startswith("gpuprof capture"))
    findings = summary.split("\n\n")[1]
    assert f"{workload}:{marked_line(workload, mark)}" in findings, summary


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    pages = [*ROOT.glob("docs/*.md")]
    for page in ROOT / "README.md", *pages:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
            target = Path(page.parent, file or page.name)
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (page.name, file, anchor)
    assert [page.name for page in pages if f"(docs/{page.name})" not in (ROOT / "README.md").read_text()] == []
