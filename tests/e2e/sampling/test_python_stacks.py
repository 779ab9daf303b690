"""The Python stack is right, on every interpreter."""

import json
import os

import interpreters
import pytest
from support import (
    DEBIAN,
    ROOT,
    WORKLOADS,
    capture,
    dump,
    folded,
    function_names,
    gpuprof,
    interrupt,
    marked_line,
    names,
    report,
    run,
    stack_of,
    wait_asleep,
)

pytestmark = pytest.mark.usefixtures("sampler")


def test_layouts_match_the_headers(python):
    include = run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout.strip()
    run(DEBIAN, ROOT / "tools/generate/layouts.py", "--check", include)


@pytest.mark.parametrize(("frames", "seed"), [("--native", 1), ("--no-native", 2)])
def test_lines_equal_pythons_own(processes, python, frames, seed):
    target = processes.ready(python, WORKLOADS / "random_stacks.py", seed, 40)
    profiler = processes.profiler(target.pid, frames, "-r", 1000, "--max-pause", 100)
    expected = {tuple(stack) for stack in json.loads(target.communicate("\n")[0])}
    assert profiler.wait() == 0

    rest = f"random_stacks.py:{marked_line('random_stacks.py', 'REST')})"
    found = {stack[:-1] for stack in folded("capture.gpuprof", "--no-native") if stack[-1].endswith(rest)}
    assert found <= expected
    # A busy machine may keep the sampler from a few of them.
    assert len(found) >= 0.8 * len(expected) > 0


def test_moving_stacks_are_never_torn(processes, python):
    target = processes.ready(python, WORKLOADS / "two_chains.py", "--seconds", 60)
    stacks = folded(capture(target.pid, "--no-native", "-r", 10_000), "--metric", "samples")
    possible = [["<module>", "steady"], *(["<module>", "churn", *(f"{c}{n}" for n in range(1, 9))] for c in "ab")]
    torn = 0
    for stack, count in stacks.items():
        frames = [name for name in function_names(stack) if name != "[unsettled]"]
        torn += count * (not frames or all(frames != whole[: len(frames)] for whole in possible))
    assert torn <= sum(stacks.values()) / 1000
    assert any("a3" in function_names(stack) for stack in stacks)


# It is quick, and reads most of what differs between versions, so it runs on all of them.
@pytest.mark.parametrize("python", interpreters.ALL, indirect=True)
def test_threads_have_their_names_and_system_ids(processes, python):
    target = processes.python(
        python,
        """
        import json, sys, threading, time
        class Custom(threading.Thread):
            def run(self): time.sleep(1000)
        threads = [threading.Thread(target=time.sleep, args=[1000], name="plain"), Custom(name="поток 日本 𝒳"),
                   threading.Thread(target=time.sleep, args=[1000])]
        for thread in threads: thread.start()
        vars(threads[2])
        threads[2].name = "renamed"
        print("ready")
        print(json.dumps({t.name: t.native_id for t in threading.enumerate()}), sys.version.split()[0], sep="\\n", flush=True)
        time.sleep(1000)
        """,
    )
    expected = json.loads(target.stdout.readline())
    dumped = dump(target.pid)
    assert {t["name"]: t["tid"] for stack in dumped["stacks"] for t in stack["threads"]} == expected
    assert dumped["processes"][0]["python_version"].rstrip("t") == target.stdout.readline().strip()
    assert names(stack_of(dumped, "поток 日本 𝒳"), "python")[-1] == "run"


def test_large_things_come_out_whole(processes, python):
    target = processes.python(
        python,
        """
        import sys, time
        sys.setrecursionlimit(20_000)
        def descend(depth):
            return descend(depth - 1) if depth else 関数𝐀()
        name = "é" * 30_000
        exec(compile(f"def {name}():\\n" + "    x = [len]\\n" * 70_000 + "    print('ready', flush=True); time.sleep(1000)",
                     "/каталог/" + "d" * 5000 + "😀.py", "exec"))
        def 関数𝐀(): globals()[name]()
        descend(5000)
        """,
    )
    wait_asleep(target.pid)
    for frames in ("--native", "--no-native"):
        stack = stack_of(dump(target.pid, frames), target.pid)
        assert names(stack, "python") == ["<module>", *["descend"] * 5001, "関数A", "é" * 30_000]
        leaf = [frame for frame in stack["frames"] if frame["kind"] == "python"][-1]
        assert (leaf["file"], leaf["line"]) == ("/каталог/" + "d" * 5000 + "😀.py", 70_002)
        assert "[truncated]" not in names(stack)


@pytest.mark.parametrize(("depth", "length"), [(110_000, 1), (1, 70_000)])
def test_past_the_limits_samples_are_marked_and_counted(processes, depth, length):
    target = processes.python(
        DEBIAN,
        f"""
        import sys, time
        sys.setrecursionlimit(200_000)
        def descend(depth):
            return descend(depth - 1) if depth else globals()["f" * {length}]()
        exec("def " + "f" * {length} + "(): print('ready', flush=True); time.sleep(1000)")
        descend({depth})
        """,
    )
    wait_asleep(target.pid)
    file = capture(target.pid)
    quality = report(file)["quality"]
    assert quality["truncated"] == quality["samples"] > 0
    assert all("[truncated]" in stack and "f" * min(length, 65_536) in function_names(stack) for stack in folded(file))


def test_a_subinterpreter_runs_on_top_of_its_caller(processes, python):
    target = processes.python(
        python,
        """
        try:
            import _interpreters as sub
        except ImportError:
            import _xxsubinterpreters as sub
        def host():
            sub.run_string(sub.create(), "import time\\ndef guest(): print('ready', flush=True); time.sleep(1000)\\nguest()")
        host()
        """,
    )
    wait_asleep(target.pid)
    assert names(stack_of(dump(target.pid), target.pid), "python") == ["<module>", "host", "<module>", "guest"]


@pytest.mark.parametrize("name", interpreters.matrix(interpreters.since(11)))
def test_dump_lists_suspended_tasks(processes, name):
    target = processes.python(
        interpreters.find(name),
        """
        import asyncio, time
        async def rows():
            await asyncio.sleep(1000)
            yield
        async def fetch():
            async for _ in rows(): pass
        async def handle():
            await fetch()
        async def idle():
            await asyncio.Event().wait()
        async def main():
            tasks = [asyncio.create_task(handle(), name="handler"), asyncio.create_task(idle()),
                     asyncio.tasks._PyTask(idle(), name="in Python")]
            await asyncio.create_task(asyncio.sleep(0.01), name="done")
            tasks.append(asyncio.create_task(idle(), name="not started"))
            print("ready", flush=True); input()
            print(tasks[1].get_name(), flush=True); input()
        asyncio.run(main())
        """,
    )
    wait_asleep(target.pid)
    tasks = {task["name"]: task for task in dump(target.pid)["tasks"]}
    target.stdin.write("\n")
    target.stdin.flush()
    assert {name: names(task) for name, task in tasks.items()} == {
        "handler": ["handle", "fetch", "rows", "sleep"],
        target.stdout.readline().strip(): ["idle", "wait"],
        "in Python": ["idle", "wait"],
        "not started": ["idle"],
    }
    assert [frame["line"] for frame in tasks["handler"]["frames"][:3]] == [9, 7, 4]
    assert "1 suspended task" in gpuprof("dump", "-p", target.pid).stdout


def test_other_profilers_are_not_disturbed(processes, python):
    target = processes.python(
        python,
        """
        import cProfile, pstats, sys
        def counted():
            for _ in range(100): pass
        events = [0]
        def on_line(code, line): events[0] += 1
        if hasattr(sys, "monitoring"):
            sys.monitoring.use_tool_id(4, "test")
            sys.monitoring.register_callback(4, sys.monitoring.events.LINE, on_line)
            sys.monitoring.set_local_events(4, counted.__code__, sys.monitoring.events.LINE)
        def measure():
            events[0] = 0
            profile = cProfile.Profile()
            profile.runcall(lambda: [counted() for _ in range(20_000)])
            return events[0], [v[0] for k, v in pstats.Stats(profile).stats.items() if k[2] == "counted"]
        alone = measure()
        print("ready", flush=True); input()
        print(alone == measure(), alone[1], flush=True); input()
        """,
    )
    profiler = processes.profiler(target.pid, "-r", 2000, "--max-pause", 50)
    target.stdin.write("\n")
    target.stdin.flush()
    assert target.stdout.readline() == "True [20000]\n"
    interrupt(profiler)
    rows = report("capture.gpuprof", "--by", "line")["rows"]
    assert any(row["name"] == "counted" and row["line"] == 4 and row["self"] > 0 for row in rows)


def test_garbage_in_a_real_target_costs_only_samples(processes):
    """The target overwrites a sleeping thread's frames, and the code that they point to."""
    target = processes.python(
        DEBIAN,
        """
        import ctypes, os, random, sys, threading, time
        def descend(depth): return descend(depth - 1) if depth else time.sleep(1000)
        victim = threading.Thread(target=descend, args=[30], daemon=True)
        victim.start()
        time.sleep(0.1)
        leaf = ctypes.c_size_t.from_address(id(sys._current_frames()[victim.ident]) + 24).value
        import gc; gc.disable()
        words = [ctypes.c_size_t.from_address(a) for a in range(leaf - 3000, leaf + 72, 8)]
        words += [ctypes.c_size_t.from_address(id(descend.__code__) + a) for a in range(8, 184, 8)]
        rng = random.Random(1)
        print("ready", flush=True)
        while True:
            word = rng.choice(words)
            old, word.value = word.value, rng.choice([0, 2**64 - 1, rng.getrandbits(64), leaf, rng.choice(words).value])
            time.sleep(0.0005)
            word.value = old
        """,
        env={**os.environ, "PYTHONHASHSEED": "0"},
    )
    for _ in range(30):
        assert names(stack_of(dump(target.pid, "--no-native"), "MainThread"))[0] == "<module>"
    assert report(capture(target.pid, "-r", 2000))["quality"]["samples"] > 0
    assert target.poll() is None
