"""dump --locals."""

from pathlib import Path

import interpreters
import pytest
from support import DEBIAN, dump, gpuprof, stack_of, wait_asleep, wait_until

SECRET = "correct horse battery staple"
KEEPS_A_SECRET = f"""
    import time
    def nap(password): print("ready", flush=True); time.sleep(1000)
    nap({SECRET[::-1]!r}[::-1])
"""


def frame_of(stack, function):
    (frame,) = (frame for frame in stack["frames"] if frame["name"] == function)
    return frame


def values(stack, function):
    return {variable["name"]: variable["value"] for variable in frame_of(stack, function)["locals"]}


def main_stack(target, *flags):
    return stack_of(dump(target.pid, "--locals", *flags), target.pid)


def test_values_of_every_kind(processes, python):
    target = processes.python(
        python,
        """
        import collections, enum, time
        class Color(enum.IntEnum): RED = 7
        class Trap:
            def __repr__(self): raise SystemExit
            __len__ = __str__ = __repr__
        Liar = type("float", (), {})
        def outer(captured, *rest, flag=True, **options):
            shared = "in a cell"
            def inner(count):
                nothing, no, zero, negative, wide, huge = None, False, 0, -12345678901, 2**100, 10**100
                ratio, whole, tiny, infinite = 0.1, 3.0, 1e-30, float("-inf")
                empty, text, long = "", "naïve 日本 🙂 'q'", "x" * 5000
                items, pair, table, unique, raw = [1, 2, 3], (1, 2), {1: 2}, {1, 2, 3, 4}, b"12345"
                queue, ordered = collections.deque("ab"), collections.OrderedDict(a=1)
                color, trap, liar = Color.RED, Trap(), Liar()
                gone = 1; del gone
                unique.remove(4)
                print("ready", flush=True); time.sleep(1000)
                later = captured, shared
            inner(3)
        epoch = 12
        outer(2.5, "a", "b", key=1)
        """,
    )
    wait_asleep(target.pid)
    stack = main_stack(target)
    assert values(stack, "inner") == {
        "count": "3",
        **{"nothing": "None", "no": "False", "zero": "0", "negative": "-12345678901", "wide": str(2**100)},
        **{"huge": "<int>", "ratio": "0.1", "whole": "3.0", "tiny": "1e-30", "infinite": "-inf"},
        **{"empty": "''", "text": r"'naïve 日本 🙂 \'q\''", "long": f"'{'x' * 80}'... (5000 characters)"},
        **{"items": "<list of 3>", "pair": "<tuple of 2>", "table": "<dict of 1>", "unique": "<set of 3>"},
        **{"raw": "<bytes of 5>", "queue": "<collections.deque of 2>", "ordered": "<collections.OrderedDict of 1>"},
        **{"color": "<Color 7>", "trap": "<Trap>", "liar": "<float>", "captured": "2.5", "shared": "'in a cell'"},
    }
    assert {v["name"]: (v["argument"], v["value"]) for v in frame_of(stack, "outer")["locals"]} == {
        "captured": (True, "2.5"),
        "flag": (True, "True"),
        "rest": (True, "<tuple of 2>"),
        "options": (True, "<dict of 1>"),
        "shared": (False, "'in a cell'"),
        "inner": (False, "<function>"),
    }
    assert values(stack, "<module>") == {"epoch": "12"}
    assert values(main_stack(target, "--no-native"), "inner") == values(stack, "inner")
    text = gpuprof("dump", "-p", target.pid, "-l").stdout
    assert "\n        Arguments:\n            count = 3\n        Locals:\n            nothing = None\n" in text
    assert target.poll() is None


@pytest.mark.parametrize("name", ["torch", pytest.param("torch-2.1", marks=pytest.mark.long)])
def test_tensors_have_shapes_dtypes_and_devices(processes, name):
    target = processes.python(
        interpreters.find(name),
        """
        import time, torch
        def step(batch):
            loss, view, empty = batch.sum(), batch[2:, 0].to(torch.int64), torch.empty(0, 3, dtype=torch.bool)
            deep, weight = torch.zeros(1, 2, 3, 1, 2, 3, 2, dtype=torch.bfloat16), torch.nn.Linear(4, 2).weight
            meta = torch.empty(5, 6, device="meta")
            print("ready", flush=True); time.sleep(1000)
        step(torch.ones(8, 64))
        """,
    )
    wait_asleep(target.pid)
    stack = main_stack(target)
    assert values(stack, "step") == {
        "batch": "<Tensor float32[8,64] on cpu>",
        "loss": "<Tensor float32[] on cpu>",
        "view": "<Tensor int64[6] on cpu>",
        "empty": "<Tensor bool[0,3] on cpu>",
        "deep": "<Tensor bfloat16[1,2,3,1,2,3,2] on cpu>",
        "weight": "<Parameter float32[2,4] on cpu>",
        "meta": "<Tensor float32[5,6]>",
    }
    batch = frame_of(stack, "step")["locals"][0]
    assert (batch["shape"], batch["dtype"], batch["device"]) == ([8, 64], "float32", "cpu")


def test_a_running_thread_shows_values_of_one_moment_or_none(processes, python):
    target = processes.python(
        python,
        """
        def spin(label):
            count = double = 1000
            print("ready", flush=True)
            while True:
                count += 1
                double = 2 * count
        spin("steady")
        """,
    )
    wait_until(lambda: values(main_stack(target), "spin").get("double", "1000") != "1000")
    for _ in range(3):
        stack = main_stack(target)
        found = values(stack, "spin")
        # A thread that cannot get a CPU is not waited for, and is then read as with --no-native.
        if stack["frames"][-1]["name"] != "[no native stack]":
            assert 2 * int(found["count"]) - int(found["double"]) in (0, 2)
        found = values(main_stack(target, "--no-native"), "spin")
        assert found["label"] == "'steady'"
        assert found["count"] == "[changing]" or int(found["count"]) > 1000


def test_threads_and_tasks_are_merged_only_if_their_variables_are_equal(processes):
    target = processes.python(
        DEBIAN,
        """
        import asyncio, threading, time
        def work(shard): time.sleep(1000)
        async def fetch(url): await asyncio.Event().wait()
        async def main():
            tasks = [asyncio.create_task(fetch(url), name=url) for url in "ab"]
            await asyncio.sleep(0)
            print("ready", flush=True); time.sleep(1000)
        for shard in 1, 2, 2: threading.Thread(target=work, args=[shard], daemon=True).start()
        asyncio.run(main())
        """,
    )

    def workers(*flags):
        stacks = dump(target.pid, *flags)["stacks"]
        return [s for s in stacks if s["syscall"] == "clock_nanosleep" and s["threads"][0]["tid"] != target.pid]

    wait_until(lambda: [len(stack["threads"]) for stack in workers()] == [3])
    assert sorted((values(s, "work")["shard"], len(s["threads"])) for s in workers("-l")) == [("1", 1), ("2", 2)]
    tasks = dump(target.pid, "-l")["tasks"]
    assert {task["name"]: values(task, "fetch") for task in tasks} == {"a": {"url": "'a'"}, "b": {"url": "'b'"}}
    assert "2 suspended tasks" in gpuprof("dump", "-p", target.pid).stdout
    assert gpuprof("dump", "-p", target.pid, "-l").stdout.count("1 suspended task") == 2


def test_what_is_beyond_the_limits_is_said_to_be_missing(processes):
    target = processes.python(
        DEBIAN,
        """
        import time
        exec("def wide():\\n " + "; ".join(f"v{i} = {i}" for i in range(3000)) + "; nap()")
        def nap(): print("ready", flush=True); time.sleep(1000)
        def deep(depth): deep(depth - 1) if depth else wide()
        deep(500)
        """,
    )
    wait_asleep(target.pid)
    stack = main_stack(target)
    assert values(stack, "wide") == {f"v{i}": str(i) for i in range(100)}
    assert not frame_of(stack, "wide")["locals_complete"] and frame_of(stack, "nap")["locals_complete"]
    depths = [f["locals"][0]["value"] for f in stack["frames"] if f["name"] == "deep" and "locals" in f]
    assert depths == [str(depth) for depth in reversed(range(98))]
    text = gpuprof("dump", "-p", target.pid, "-l").stdout
    for said in "[more variables were not read]", ", 403 times", "[the outer frames' variables were not read]":
        assert said in text


def test_a_jobs_text_stays_text(processes):
    target = processes.python(
        DEBIAN,
        r"""
        import time
        evil = "a\n\x1b]2;owned\x07\x9b\0\udcff"
        globals()[evil] = type(evil[:-2], (), {})()
        print("ready", flush=True); time.sleep(1000)
        """,
    )
    wait_asleep(target.pid)
    text = gpuprof("dump", "-p", target.pid, "-l").stdout
    assert text.count("owned") == 3 and all(line.isprintable() for line in text.split("\n"))
    assert all(line.startswith(" " * 12) for line in text.split("\n") if "owned" in line)
    assert frame_of(main_stack(target), "<module>")["locals"][0]["text"] == "a\n\x1b]2;owned\x07\x9b\0\ufffd"


def test_they_are_read_only_on_request_and_never_stored(processes, folder):
    daemon = processes.daemon(folder)
    target = processes.python(DEBIAN, KEEPS_A_SECRET)
    wait_asleep(target.pid)
    where = ["-p", target.pid, "--socket", daemon.socket]
    before = sorted(Path("state").rglob("*"))
    assert f"password = '{SECRET}'" in gpuprof("dump", where, "--locals").stdout
    assert "with variables" in daemon.stderr.readline()
    for flags in [], ["--json"]:
        assert "password" not in gpuprof("dump", where, flags).stdout
    assert sorted(Path("state").rglob("*")) == before
    daemon.terminate()
    assert SECRET not in daemon.stderr.read()
    assert "--locals" in gpuprof("capture", where, "--locals", status=2).stderr
