"""The first finding for each program of tests/cases: on a recorded capture, and under --long on a live one."""

import interpreters
import pytest
from cases.case import RECORDED, Case, all_cases
from cases.job import Job
from support import BUILD, gpuprof, report

each_case = pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)


def check(case, capture):
    findings = report(capture, "--limit", 1)["findings"]
    assert case.judge(findings) == "right", findings
    summary = gpuprof("report", capture).stdout
    assert len(summary.splitlines()) <= 40, summary
    if case.mark:
        assert findings[0]["source"].endswith(f"# {case.mark}")
        assert f"{findings[0]['line']} | {findings[0]['source'][:40]}" in summary
    for finding in findings:
        assert finding["text"].endswith(finding["advice"])
        if any(call in finding["source"] for call in (".train()", ".fit(", ".backward(")):
            assert "cheaper" not in finding["advice"]


@each_case
def test_a_recorded_case(case):
    check(case, case.recorded)


@each_case
@pytest.mark.alone
@pytest.mark.long
def test_a_live_case(case, folder):
    check(case, Job(case, interpreters.find("cases"), BUILD, folder).record())


def test_no_recorded_capture_is_left_over():
    assert set(RECORDED.iterdir()) == {case.recorded for case in all_cases() if not case.trace}


@pytest.mark.parametrize(
    "change, verdict",
    [
        ({}, "right"),
        ({"kind": "gc"}, "wrong"),
        ({"line": 1}, "wrong"),
        ({"text": "slow"}, "vague"),
        ({"text": "asleep, cheaper"}, "wrong"),
    ],
)
def test_the_judge(change, verdict):
    case = Case("stall", "time", run="rare_stall.py", kind="stall", mark="STALL", says="asleep", never="cheaper")
    ((file, line),) = case.marked_lines()
    assert (
        case.judge([{"kind": "stall", "rank": None, "file": file, "line": line, "text": "asleep", **change}]) == verdict
    )
    assert case.judge([]) == "silent"
