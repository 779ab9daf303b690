"""The cross-built packages, and the tests of x86-64 again on aarch64 under QEMU."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from aarch64_machine import EXCHANGE, run_tests
from installations import run_without_timeout
from support import DEBIAN, ROOT, SPINNER, capture, gpuprof, report, run, unavailable

# The first test builds the packages.
pytestmark = [pytest.mark.long, pytest.mark.timeout(7200)]

OWN = "tests/e2e/aarch64/in_machine.py"
# The machine has Debian's 3.11 and conda-forge's 3.14, and no Cython.
PRESENT = "not pyenv and (not conda or conda-3.14 and not conda-3.14t) and not cython"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    if not shutil.which("micromamba"):
        unavailable("tools/package needs micromamba")
    paths = run_without_timeout(ROOT / "tools/package", "--cpu", "aarch64", tmp_path_factory.mktemp("dist")).split()
    return dict(zip(["bundle", "wheel"], map(Path, paths), strict=True))


def named(file, *tests):
    return [f"{file}::test_{test}" for test in tests]


def check(packages, tests, environments=("conda-3.14",), **options):
    """A test that is skipped there fails, and so does a name that selects none."""
    print(run_tests(packages["bundle"], [tests, "-k", PRESENT, "-rP"], environments=environments, **options))


def test_the_wheel_has_the_programs_of_the_bundle(packages):
    assert packages["bundle"].name.endswith("-linux-aarch64.tar.gz")
    assert packages["wheel"].name.endswith("-py3-none-manylinux_2_35_aarch64.whl")
    run("tar", "-xf", packages["bundle"], "--strip-components=1")
    with zipfile.ZipFile(packages["wheel"]) as wheel:
        programs = {Path(name).name: data for name in wheel.namelist() if (data := wheel.read(name))[:4] == b"\x7fELF"}
    libraries = list(Path("lib/gpuprof").iterdir())
    assert programs == {
        file.name: file.read_bytes() for file in [Path("bin/gpuprof"), Path("bin/gpuprofd"), *libraries]
    }
    assert set(re.findall(r"Machine: +(.*)", run("readelf", "-h", "bin/gpuprof", libraries).stdout)) == {"AArch64"}


def test_native_stacks(packages):
    own = named(OWN, "the_machine_is_what_it_should_be", "the_caller_of_a_sleeping_leaf_is_named_or_marked")
    check(packages, [own, "tests/e2e/sampling/test_native_stacks.py"])


def test_python_stacks(packages):
    tests = named(
        "tests/e2e/sampling/test_python_stacks.py",
        "lines_equal_pythons_own",
        "moving_stacks_are_never_torn",
        "threads_have_their_names_and_system_ids",
        "a_subinterpreter_runs_on_top_of_its_caller",
        "dump_lists_suspended_tasks",
    )
    check(packages, tests)


def test_nearly_all_stacks_reach_the_root(packages):
    check(packages, named(OWN, "nearly_all_stacks_reach_the_root"))


def test_stops_and_refusals(packages):
    no_harm = named(
        "tests/e2e/sampling/test_no_harm.py",
        "blocked_calls_are_left_alone",
        "a_call_entered_during_a_stop_is_restarted",
        "uninterruptible_sleep_holds_nothing_up",
    )
    states = named("tests/e2e/sampling/test_thread_states.py", "blocked_waiting_and_holding")
    check(packages, [named(OWN, "yama_refuses_a_sibling_and_allows_a_child"), no_harm, states])


def test_injection(packages):
    own = named(
        OWN,
        "injections_leave_the_result_unchanged",
        "a_borrowed_thread_keeps_its_registers",
        "a_relative_sleep_keeps_its_length",
    )
    shared = named(
        "tests/e2e/gpu/test_injection.py",
        "every_interpreter",
        "a_preloaded_agent_is_only_woken",
        "a_sleep_keeps_its_length",
        "a_thread_inside_libc_is_never_borrowed",
    )
    check(packages, [own, shared])


def test_pages_of_16_kib(packages):
    own = named(OWN, "the_machine_is_what_it_should_be")
    stacks = named("tests/e2e/sampling/test_native_stacks.py", "callbacks_alternate_with_python")
    injection = named("tests/e2e/gpu/test_injection.py", "every_interpreter")
    hooks = named("tests/e2e/gpu/test_host_memory.py", "nothing_stays_behind_in_the_job_or_in_its_forks")
    check(packages, [own, stacks, injection, hooks], kernel="16k")


def test_injection_into_pytorch(packages):
    check(packages, named(OWN, "an_injection_into_pytorch_finds_the_leak"), environments=["torch"])


def test_captures_pass_between_the_cpus(packages, processes):
    shutil.move(capture(processes.python(DEBIAN, SPINNER).pid), "x86_64.gpuprof")
    processes.end_all()
    shutil.copy(ROOT / "tests/cases/traces/library_frames.json", "trace.json")
    files = ["x86_64.gpuprof", "trace.json"]
    check(packages, named(OWN, "captures_pass_between_the_cpus"), environments=[], files=files)
    for name in *files, "aarch64.gpuprof":
        file = Path(EXCHANGE, name)
        theirs, ours = json.loads(file.with_suffix(".report").read_text()), report(file)
        assert ours["rows"] and (theirs["rows"], theirs["findings"]) == (ours["rows"], ours["findings"])
        if file.suffix == ".gpuprof":
            assert file.with_suffix(".folded").read_text() == gpuprof("export", file, "-f", "folded").stdout
