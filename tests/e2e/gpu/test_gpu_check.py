"""tools/gpu-check, on the stand-ins for CUDA."""

import json
import os
import re
from pathlib import Path

import pytest
from support import DEBIAN, ROOT, run

CHECK = ROOT / "tools/gpu-check"

pytestmark = pytest.mark.usefixtures("torch_python")


def simulate(*arguments, status, **variables):
    result = run(CHECK, "--simulated", "--json", "results.json", arguments, status=status, env=os.environ | variables)
    saved = json.loads(Path("results.json").read_text())
    assert saved["simulated"] and "shows nothing about a device" in result.stdout
    assert re.findall(r"^(PASS|FAIL|SKIP|KNOWN) (\S+)", result.stdout, re.M) == [
        (case["status"], case["name"]) for case in saved["cases"]
    ]
    return saved["machine"], {case["name"]: case for case in saved["cases"]}


def statuses(cases):
    return {name: case["status"] for name, case in cases.items()}


@pytest.mark.long
@pytest.mark.alone
def test_the_simulated_check_passes():
    machine, cases = simulate(status=0)
    assert machine["GPU"] == "2 x Fake GPU" and "fakecuda" in machine["CUPTI"]
    # On a busy machine, queued-kernels may find that it came too late to judge.
    skipped = {name for name, status in statuses(cases).items() if status != "PASS"}
    assert skipped - {"queued-kernels"} == {"triton", "device-order"}
    assert cases["eager"]["values"]["kernels on two lines"] == [100, 200]
    documented = (ROOT / "docs/gpu-check.md").read_text()
    assert [name for name in cases if f"`{name}`" not in documented] == []


def test_lost_records_fail_their_cases():
    _, cases = simulate("graph", "eager", "--keep", "kept", status=1, FAKECUDA_FAULTS="dropped")
    assert statuses(cases) == {"graph": "FAIL", "eager": "FAIL"}
    assert sum(cases["eager"]["values"]["kernels on two lines"]) == 270
    assert "dropped_events is 31" in cases["eager"]["reasons"]
    assert len(list(Path("kept").glob("*/*.gpuprof"))) == 2


@pytest.mark.long
def test_a_driver_that_renumbers_nodes_fails_its_case():
    _, cases = simulate("graph-stacks-before", status=1, FAKECUDA_FAULTS="executable_numbers")
    assert any(reason.startswith("bytes of an older graph") for reason in cases["graph-stacks-before"]["reasons"])


@pytest.mark.long
@pytest.mark.parametrize("version, status", [(130_001, "KNOWN"), (130_101, "FAIL")])
def test_a_bug_is_known_only_in_the_releases_that_have_it(version, status):
    settings = {"FAKECUDA_FAULTS": "graph_ids", "FAKECUDA_CUPTI_VERSION": str(version)}
    _, cases = simulate("graph-reattach", status=int(status == "FAIL"), **settings)
    assert statuses(cases) == {"graph-reattach": status}


@pytest.mark.long
@pytest.mark.alone
def test_a_hanging_case_does_not_stop_the_next():
    # At 0.1 s a kernel, the first has five minutes of work, and the second has three kernels.
    _, cases = simulate("correlation", "nvtx", "--timeout", 15, status=1, FAKECUDA_KERNEL_NS="100000000")
    assert statuses(cases) == {"correlation": "FAIL", "nvtx": "PASS"}
    assert "no result within 15 s" in cases["correlation"]["reasons"][0]


def test_without_a_gpu_it_fails_and_says_why(torch_python):
    result = run(CHECK, "--python", torch_python, status=1, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert "there is no usable GPU" in result.stderr and result.stdout == ""


def test_wrong_arguments_are_explained():
    assert "cannot import PyTorch" in run(CHECK, "--python", DEBIAN, status=1).stderr
    assert "with --python" in run(CHECK, "--python", "missing/python", status=1).stderr
    assert "there is no case eagre" in run(CHECK, "eagre", status=2).stderr
    assert "missing/results.json" in run(CHECK, "--json", "missing/results.json", status=1).stderr
