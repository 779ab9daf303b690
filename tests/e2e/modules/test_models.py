"""Time by module, in real models on PyTorch's official wheels."""

import json
import re
from pathlib import Path

import browser
import interpreters
import pytest
from support import ROOT, WORKLOADS, folded, gpuprof, interrupt, report, run, wait_until

WRAPPED = WORKLOADS / "modules/wrapped_model.py"
BLOCKS = ["blocks.0", "blocks.1", "blocks.2"]


def modules(file="capture.gpuprof", *flags):
    return {row["name"]: row for row in report(file, "--by", "module", "--thread", "main", *flags)["rows"]}


def record(processes, target, *flags, file="capture.gpuprof", ticks=400, steps=0, rate=400):
    def is_enough():
        result = report(file, "--limit", 1, "--step-function", "backward")
        return result["quality"]["ticks"] > ticks and sum(loop["count"] for loop in result["steps"]) >= steps

    profiler = processes.profiler(target.pid, "--no-native", "--rate", rate, *flags, file=file)
    wait_until(is_enough, pause=0.3)
    interrupt(profiler)
    return modules(file)


def share(rows, name, column):
    return rows[name][column] / sum(rows[block][column] for block in BLOCKS)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("release", "wrapper"),
    [
        ("torch-2.1", "ddp"),
        *(long("torch", name) for name in ("ddp", "fsdp", "fully_shard", "checkpoint_wrapper", "compiled_blocks")),
        *(long("torch-2.1", name) for name in ("checkpoint_wrapper", "compiled_blocks")),
    ],
)
def test_wrappers_change_no_name(processes, release, wrapper):
    rows = record(processes, processes.ready(interpreters.find(release), WRAPPED, wrapper))
    expected = {"Net": "Net", "blocks": "ModuleList", **dict.fromkeys(BLOCKS, "Block")}
    assert {name: rows[name]["class"] for name in expected} == expected
    named = [name for name in rows if "[" not in name]
    assert all(re.fullmatch(r"Net|blocks(\.\d(\.up|\.down)?)?", name) for name in named), named
    assert share(rows, "blocks.1", "forward") > 0.5


@pytest.mark.long
def test_a_compiled_model_is_one_row(processes, torch_python):
    rows = record(processes, processes.ready(torch_python, WRAPPED, "compiled"))
    assert rows["Net"]["forward"] > 0.1 * rows["[backward, not tied]"]["total"] and rows["Net"]["recompute"] == 0


@pytest.mark.parametrize("wrapper", ["checkpoint", long("reentrant")])
def test_recomputation_is_told_apart(processes, torch_python, wrapper):
    target = processes.ready(torch_python, WRAPPED, wrapper)
    rows = record(processes, target)
    assert share(rows, "blocks.1", "forward") > 0.5 and share(rows, "blocks.1", "recompute") > 0.5
    assert rows["blocks.1"]["backward"] is None and rows["[backward, not tied]"]["total"] > 0
    assert "--inject" in gpuprof("report", "capture.gpuprof", "--by", "module").stderr

    rows = record(processes, target, "--inject", "--memory", file="agent.gpuprof")
    assert all(share(rows, "blocks.1", column) > 0.5 for column in ("forward", "backward", "recompute"))
    assert rows["blocks.1"]["backward"] > rows["blocks.1"]["recompute"]
    # These are the agent's own frames. up's result has 512 rows, and is as wide as its block.
    allocated = modules("agent.gpuprof", "--metric", "alloc", "--pool", "cpu")
    assert allocated["blocks.1.up"]["forward"] == pytest.approx(8 * allocated["blocks.0.up"]["forward"], rel=0.2)


def test_a_model_that_no_sample_catches_has_names_in_events(processes, torch_python):
    target = processes.python(
        torch_python,
        """
        import time, torch
        def hidden():
            model = torch.nn.Sequential(torch.nn.Linear(4, 64), torch.nn.Linear(64, 4))
            return lambda: model(torch.ones(1, 4))  # No variable that is searched leads to it.
        call = hidden()
        print("ready", flush=True)
        while True: call(); time.sleep(0.02)
        """,
    )
    profiler = processes.profiler(target.pid, "--inject", "--memory", "--rate", 0.01)
    wait_until(lambda: "1" in modules("capture.gpuprof", "--metric", "alloc", "--pool", "cpu"), pause=0.3)
    interrupt(profiler)
    rows = modules("capture.gpuprof", "--metric", "alloc", "--pool", "cpu")
    assert rows["0"]["forward"] == pytest.approx(16 * rows["1"]["forward"], rel=0.2)


def test_several_models_stay_apart(processes, torch_python):
    target = processes.python(
        torch_python,
        """
        import torch
        from torch import nn
        torch.set_num_threads(1)
        class Critic(nn.Module):
            def __init__(self): super().__init__(); self.net = nn.Sequential(nn.Linear(256, 256))
        class Trainer:
            def __init__(self): self.models = {"critic": Critic()}
            def fit(self, x):
                teacher, student = nn.Sequential(nn.Linear(256, 2048)), nn.Sequential(nn.Linear(256, 256))
                print("ready", flush=True)
                while True: teacher(x); student(x); self.models["critic"].net(x); nn.Softmax(1)(x)
        Trainer().fit(torch.randn(512, 256))
        """,
    )
    record(processes, target)
    rows = {(row["model"], row["name"]): row for row in report("capture.gpuprof", "--by", "module")["rows"]}
    assert rows["teacher", "0"]["forward"] > 2 * rows["student", "0"]["forward"] > 0
    assert rows["Critic", "Critic"]["total"] >= rows["Critic", "net.0"]["total"] > 0
    assert rows["", "[Softmax]"]["class"] == "Softmax"


@pytest.mark.alone
def test_tables_exports_the_page_and_diff(processes, torch_python):
    for file, wrapper, width in (("before.gpuprof", "plain", 256), ("after.gpuprof", "ddp", 2048)):
        target = processes.ready(torch_python, WRAPPED, wrapper, width)
        rows = record(processes, target, file=file, steps=120, rate=5000)  # A step can take as little as 3 ms.
        target.kill()

    assert re.search(r"modules +[\d.]+%  blocks.1 \(Block\)", gpuprof("report", "after.gpuprof").stdout)
    assert re.search(r"%    blocks.1 \(Block\)\n", gpuprof("report", "after.gpuprof", "--by", "module").stdout)
    ups = sum(rows[f"{block}.up"]["total"] for block in BLOCKS)
    assert modules("after.gpuprof", "--fold-layers")["blocks.*.up"]["total"] == pytest.approx(ups, abs=2)
    chosen = modules("after.gpuprof", "--module", "blocks.*.up")
    assert chosen["Net"]["total"] == pytest.approx(ups, abs=2) and "blocks.*.down" not in chosen
    assert "no module matches attn" in gpuprof("report", "after.gpuprof", "--module", "attn", status=1).stderr

    assert not any("blocks.1 (Block)" in stack for stack in folded("after.gpuprof"))
    assert any("blocks.1 (Block)" in stack for stack in folded("after.gpuprof", "--modules"))
    assert "blocks.1 (Block)" in gpuprof("export", "after.gpuprof", "-f", "svg", "--modules").stdout
    tree = report("after.gpuprof", "--by", "tree", "--modules")["rows"]
    assert any((row["kind"], row["name"]) == ("module", "blocks.1") for row in tree)

    changes = gpuprof("diff", "before.gpuprof", "after.gpuprof", "--by", "module", "--step-function", "backward", "-j")
    changes = {row["name"]: row for row in json.loads(changes.stdout)["rows"]}
    block = changes["blocks.1"]
    assert block["changed"] and block["after"] > 3 * block["before"] > 0, block
    assert changes["blocks.0"]["after"] < 3 * changes["blocks.0"]["before"]

    gpuprof("view", "after.gpuprof", "--thread", "main", "--no-open", "-o", "page.html")
    with browser.opened("page.html") as page:

        def shown():
            script = "return Array.from(document.querySelectorAll('#model tbody tr'), row => "
            script += "[row.dataset.name, row.querySelector('[data-total]').dataset.total / 1000])"
            return dict(page.execute_script(script))

        def click(selector):
            found = page.find_element("css selector", selector)
            page.execute_script("arguments[0].scrollIntoView({block: 'center'})", found)
            found.click()

        browser.wait_for(page, shown)
        assert {*BLOCKS, "blocks.1.up"} <= set(shown())
        assert shown() == pytest.approx({name: rows[name]["total"] for name in shown()}, abs=1)
        assert page.find_element("id", "untied").is_displayed()
        click('[data-name="blocks.1"] button')
        assert "blocks.1.up" not in shown()
        click("#fold-layers")
        assert shown()["blocks.*.up"] == pytest.approx(ups, abs=2)
        assert page.find_element("id", "flame-modules").get_attribute("aria-pressed") == "false"
        click("#flame-modules")
        assert page.find_element("id", "flame-modules").get_attribute("aria-pressed") == "true"


def test_a_trace_has_modules_by_class_and_number(torch_python):
    Path("job.py").write_text(
        """
import torch
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 64))
with torch.profiler.profile(with_stack=True) as profile: model(torch.ones(8, 64))
profile.export_chrome_trace("trace.json")
"""
    )
    run(torch_python, "job.py")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    times = {e["name"].removeprefix("nn.Module: "): e["dur"] for e in events if e["name"].startswith("nn.Module: ")}
    rows = {row["name"]: row for row in report("trace.json", "--by", "module")["rows"]}
    assert {name: rows[name]["forward"] for name in times} == pytest.approx(times, abs=2)
    assert (rows["Linear_1"]["class"], rows["Linear_1"]["depth"]) == ("Linear", 1)


@pytest.mark.long
@pytest.mark.alone
def test_the_wide_block_of_a_lightning_model(processes):
    target = processes.ready(interpreters.find("cases"), ROOT / "tests/cases/lightning_layers.py", "cpu")
    rows = record(processes, target, "--inject", ticks=2000)
    for column in ("forward", "backward"):
        assert rows["blocks.2"][column] >= 0.7 * sum(rows[f"blocks.{index}"][column] for index in range(4))


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.parametrize("model", ["gpt2", "resnet"])
def test_large_modules_agree_with_torch_profiler(processes, model):
    # Of the very same steps.
    target = processes.ready(interpreters.find("cases"), WORKLOADS / "modules/profiled_model.py", model)
    profiler = processes.profiler(target.pid, "--inject", "--no-native", "--rate", 1000)
    print(file=target.stdin, flush=True)
    assert target.stdout.readline() == "done\n"
    interrupt(profiler)
    print(file=target.stdin, flush=True)
    theirs, ours = json.loads(target.stdout.readline()), modules()
    (root,) = (name for name, row in ours.items() if row["model"] == name)
    for column in ("forward", "backward"):
        shares = {name: times.get(column, 0) / theirs[root][column] for name, times in theirs.items()}
        large = {name: part for name, part in shares.items() if part > 0.05}
        assert len(large) > 8
        assert {name: ours[name][column] / ours[root][column] for name in large} == pytest.approx(large, abs=0.03)
