"""What worked with the last release still works, also where it meets today's programs."""

import json
import pickle
import re
from pathlib import Path

import pytest
from gpu_support import AGENT, Job, events_by_name, warnings_of
from support import (
    CACHE,
    DEBIAN,
    GPUPROF,
    GPUPROFD,
    MISSING_PID,
    ROOT,
    SLEEPER,
    folded,
    gpuprof,
    gpuprof_command,
    interrupt,
    names,
    report,
    run,
    stack_of,
    trace,
    unavailable,
    wait_asleep,
    wait_for_samples,
)

COMMIT = (ROOT / "tools/requirements/last-release.txt").read_text().strip()
RELEASE = CACHE / f"release-{COMMIT}"
OLD, OLD_DAEMON, OLD_AGENT = (RELEASE / name for name in ("bin/gpuprof", "bin/gpuprofd", "lib/libgpuprof_agent.so"))

pytestmark = pytest.mark.long

WORK = """
    import time
    def work():
        for _ in range(20):
            launch("gemm", count=5, microseconds=100); copy(-1, 0, 4096); synchronize()
            assert driver.cuMemAlloc_v2(ctypes.byref(u64()), u64(1 << 20)) == 0
            time.sleep(0.05)
    work()
"""
EVENTS = {"gemm": 100, "Memcpy HtoD (Pageable -> Device)": 20}


@pytest.fixture(autouse=True)
def release():
    if not (RELEASE / "installed").exists():
        unavailable(f"{RELEASE} is missing; tools/test --long builds it")


def printed_by(binary, *arguments, prefix=()):
    return run(prefix, gpuprof_command(*arguments, binary=binary)).stdout


def record_work(processes, binary, job, *flags):
    profiler = processes.profiler(job.pid, "--memory", *flags, binary=binary)
    job.run(WORK)
    wait_for_samples()
    interrupt(profiler)
    return Path("capture.gpuprof")


def assert_has_the_work(file, reader=GPUPROF):
    def read(*flags):
        return json.loads(printed_by(reader, "report", file, "--json", flags))

    assert events_by_name(read("--by", "kernel")) == EVENTS
    assert {row["name"]: row["total"] for row in read("--metric", "live")["rows"]}["work"] == 20 << 20
    for metric in "wall", "gpu":
        assert "work" in [row["name"] for row in read("--metric", metric)["rows"]]


def test_its_captures_open_whole(processes):
    file = record_work(processes, OLD, Job(processes, agent=OLD_AGENT), "--native-events")
    assert_has_the_work(file)
    for metric in "samples", "gpu", "api", "alloc", "live":
        export = ["export", file, "-f", "folded", "--threads", "--all-frames", "--metric", metric]
        then, now = (sorted(printed_by(binary, *export).splitlines()) for binary in (OLD, GPUPROF))
        assert then and now == then, metric
    then, now = json.loads(printed_by(OLD, "report", file, "--json")), report(file)
    for key in "duration_us", "warnings":
        assert now[key] == then[key]
    for key in "ticks", "samples", "gpu_events", "host_events", "memory_events", "dropped_events":
        assert now["quality"][key] == then["quality"][key]


def flags_of(*command):
    """Each spelling of each flag, and whether it takes a value."""
    rows = re.findall(r"^  (-\S+)( (?!Excludes:|Needs:)\S)?", run(*command, "--help").stdout, re.MULTILINE)
    return {(flag, bool(value)) for spellings, value in rows for flag in spellings.split(",")}


def test_its_commands_and_flags_are_accepted():
    listed = run(OLD, "--help").stdout.partition("Subcommands:")[2].partition("Example:")[0]
    commands = [name for line in re.findall(r"^  ([a-z-]+(?:, [a-z-]+)*)", listed, re.M) for name in line.split(", ")]
    assert {"capture", "record", "agent-path"} < set(commands)
    assert {("-p", True), ("--pid", True), ("--inject", False)} < flags_of(OLD, "capture")
    for command in [], *commands:
        assert flags_of(OLD, command) - flags_of(GPUPROF, command) == set(), command
        assert f"Usage: gpuprof {command or ''}".replace("record", "capture") in run(GPUPROF, command, "--help").stdout
    assert flags_of(OLD_DAEMON) - flags_of(GPUPROFD) == set()


def keys_of(value, path=""):
    """Such as ".rows[].name", with the type that each has where it is not null."""
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in keys_of(item, f"{path}.{name}")} | {path}
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, f"{path}[]")} | {path}
    return {path} if value is None else {path, f"{path}: {type(value).__name__.replace('float', 'int')}"}


def assert_keeps_its_keys(*arguments, prefix=()):
    """Returns the keys of the release."""
    then, now = (keys_of(json.loads(printed_by(b, *arguments, "--json", prefix=prefix))) for b in (OLD, GPUPROF))
    assert then - now == set(), arguments
    return then


def test_the_json_of_captures_keeps_its_keys(processes):
    file = record_work(processes, OLD, Job(processes, agent=OLD_AGENT))
    ranks = [trace("nccl_rank0.json.gz"), trace("nccl_rank1.json.gz")]
    seen = assert_keeps_its_keys("report", ranks) | assert_keeps_its_keys("report", file, "--step-function", "work")
    for grouping in "function line op kernel stack thread rank".split():
        seen |= assert_keeps_its_keys("report", file, "--by", grouping)
    for metric in "wall cpu gil samples gpu api nvtx alloc live peak".split():
        seen |= assert_keeps_its_keys("report", file, "--metric", metric)
    seen |= assert_keeps_its_keys("diff", file, file) | assert_keeps_its_keys("diff", ranks, "--by", "kernel")
    assert {f".{name}[]" for name in "rows findings gpus memory processes ranks steps".split()} < seen


def test_the_json_of_processes_keeps_its_keys(processes, folder, root):
    target = processes.python(
        DEBIAN,
        """
        import asyncio
        async def main():
            task = asyncio.create_task(asyncio.sleep(1000))
            print("ready", flush=True); await task
        asyncio.run(main())
        """,
    )
    wait_asleep(target.pid)
    assert {".stacks[].frames[]", ".tasks[]"} < assert_keeps_its_keys("dump", "-p", target.pid)

    daemon = ["--socket", processes.daemon(folder).socket]
    gpuprof("capture", "-p", target.pid, "-d", 0.1, "-o", "stored.gpuprof", daemon)
    assert ".captures[].id" in assert_keeps_its_keys("captures", "list", daemon)

    script = f'{DEBIAN} -c "import time; print(flush=True); time.sleep(1000)" > ready & read line < ready; "$@"'
    run("mkfifo", "ready")
    alone = ["unshare", "-pf", "--mount-proc", "sh", "-c", script, "sh"]
    assert ".processes[].pid" in assert_keeps_its_keys("ps", prefix=alone)


def test_its_configuration_is_accepted():
    Path("old.toml").write_text(run("git", "-C", ROOT, "show", f"{COMMIT}:packaging/gpuprofd.toml").stdout)
    run(GPUPROFD, "--config", "old.toml", "--check")


@pytest.mark.parametrize("client, server", [(OLD, GPUPROFD), (GPUPROF, OLD_DAEMON)], ids=["old CLI", "old daemon"])
def test_a_cli_and_a_daemon_of_different_releases(processes, folder, client, server):
    daemon = ["--socket", processes.daemon(folder, binary=server).socket]
    job = Job(processes, None)
    file = record_work(processes, client, job, "--inject", daemon)
    assert_has_the_work(file, client)

    (stored,) = json.loads(printed_by(client, "captures", "list", "--json", daemon))["captures"]
    printed_by(client, "captures", "fetch", stored["id"], "-o", "fetched.gpuprof", daemon)
    assert_has_the_work("fetched.gpuprof", client)
    printed_by(client, "captures", "delete", stored["id"], daemon)

    target = processes.python(DEBIAN, SLEEPER)
    dumped = json.loads(printed_by(client, "dump", "-p", target.pid, "--json", daemon))
    assert names(stack_of(dumped, target.pid), "python") == ["<module>", "nap"]
    refusal = run(gpuprof_command("dump", "-p", MISSING_PID, daemon, binary=client), status=1).stderr
    assert str(MISSING_PID) in refusal and "fix: " in refusal


MIXED = pytest.mark.parametrize("binary, agent", [(GPUPROF, OLD_AGENT), (OLD, AGENT)], ids=["old agent", "old gpuprof"])


@MIXED
def test_an_agent_and_a_gpuprof_of_different_releases(processes, binary, agent):
    job = Job(processes, agent=agent)
    for flags in [], ["--inject", "--native-events"]:
        assert_has_the_work(record_work(processes, binary, job, *flags), binary)
    assert set(re.findall(r"\S*gpuprof_agent\S*", Path(f"/proc/{job.pid}/maps").read_text())) == {str(agent.resolve())}
    job.finish()


@MIXED
def test_snapshots_across_releases(processes, torch_python, binary, agent):
    job = Job(processes, python=torch_python, agent=agent)
    job.run("""
        import torch
        torch.cuda.memory._record_memory_history(stacks="python")
        def 重み(): return [torch.empty(1000 * i, device="cuda") for i in range(1, 9)]
        kept = 重み()[::3]
    """)
    printed_by(binary, "snapshot", "-p", job.pid, "-o", "now.pickle")
    blocks = """[(b["address"], b["size"], b["state"], [(f["name"], f["line"]) for f in b["frames"]])
                 for segment in snapshot["segments"] for b in segment["blocks"]]"""
    theirs = job.run(f"snapshot = torch.cuda.memory._snapshot(); result = {blocks}")
    assert eval(blocks, {"snapshot": pickle.loads(Path("now.pickle").read_bytes())}) == theirs and "重み" in str(theirs)
    assert sum(folded("now.pickle.gpuprof", "--metric", "live").values()) == job.value("torch.cuda.memory_allocated()")
    job.finish()


def test_its_agent_gives_only_stacks_in_a_job_that_it_could_deadlock(processes, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    job = Job(processes, agent=OLD_AGENT)
    result = job.captured(WORK)
    assert "agent is of an older gpuprof" in warnings_of(result)
    assert result["quality"]["samples"] > 0 and job.value("count('traced')") == 0
    job.finish()
