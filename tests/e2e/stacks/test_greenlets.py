"""Parked greenlets in a dump, with the real gevent."""

import os

import interpreters
import pytest
from support import CACHE, DEBIAN, dump, gpuprof, names, stack_of, unavailable, wait_asleep

WITH_GIL = [name for name in interpreters.ALL if not name.endswith("t")]

STUCK = """
    import gc, gevent, gevent.lock, gevent.queue, greenlet
    def take(lock): lock.acquire()
    def keyed(lock): sorted([lock], key=take)
    def consume(queue, shard): queue.get()
    def rows(): yield gevent.sleep(1000)
    def read(): list(rows())
    def plain(): greenlet.getcurrent().parent.switch()
    old = gevent.spawn(keyed, gevent.lock.Semaphore(0)); old.name = "old"
    gevent.sleep(0); gc.collect(); gc.freeze()
    jobs = [gevent.spawn(consume, gevent.queue.Queue(), shard) for shard in range(3)] + [gevent.spawn(read)]
    done = gevent.spawn(len, ""); done.join()
    unstarted = gevent.Greenlet(read)
    bare = greenlet.greenlet(plain); bare.switch()
    gevent.spawn(print, "ready", flush=True)
    gevent.joinall(jobs)
"""


def with_packages(name):
    if not (CACHE / name).exists():
        unavailable(f"{name} is not installed")
    return {**os.environ, "PYTHONPATH": str(CACHE / name)}


def own_frames(task):
    return [(frame["name"], frame["line"]) for frame in task["frames"] if frame["file"].endswith("script0.py")]


@pytest.mark.parametrize("name", interpreters.matrix(WITH_GIL))
def test_a_stuck_gevent_program_shows_its_own_lines(processes, name):
    series = "3.11" if name == "debian" else name.partition("-")[2]
    target = processes.python(interpreters.find(name), STUCK, env=with_packages(f"gevent-{series}"))
    wait_asleep(target.pid)
    dumped = dump(target.pid, "--locals")
    assert sorted((task["name"], own_frames(task)) for task in dumped["tasks"]) == [
        *[("Greenlet", [("consume", 5)])] * 3,
        ("Greenlet", [("read", 7), ("rows", 6)]),
        ("greenlet", [("<module>", 16)]),
        ("greenlet", [("plain", 8)]),
        ("old", [("keyed", 4), ("take", 3)]),
    ]
    assert {task["kind"] for task in dumped["tasks"]} == {"greenlet"} and dumped["warnings"] == []
    assert not any("[truncated]" in names(task) for task in dumped["tasks"])
    # The hub is the one that runs.
    assert names(stack_of(dumped, target.pid), "python") == ["run"]
    frames = [frame for task in dumped["tasks"] for frame in task["frames"] if frame["name"] == "consume"]
    assert sorted(frame["locals"][1]["value"] for frame in frames) == ["0", "1", "2"]
    text = gpuprof("dump", "-p", target.pid).stdout
    assert (
        f"3 parked greenlets of process {target.pid}: Greenlet, Greenlet, Greenlet\n    consume (script0.py:5)" in text
    )


def test_a_busy_job_loses_none_unless_it_says_so(processes):
    target = processes.python(
        DEBIAN,
        """
        import gevent, random
        def parked(): gevent.sleep(1000)
        def churn():
            while True:
                heap[random.randrange(len(heap))] = [[]]
                gevent.sleep(0)
        heap, jobs = [], []
        for _ in range(200):
            jobs.append(gevent.spawn(parked)); heap += [[] for _ in range(200)]
        gevent.sleep(0); print("ready", flush=True)
        gevent.joinall([gevent.spawn(churn) for _ in range(5)])
        """,
        env=with_packages("gevent-3.11"),
    )
    for _ in range(20):
        dumped = dump(target.pid, "--no-native")
        stacks = [own_frames(task) for task in dumped["tasks"]]
        assert stacks.count([("parked", 3)]) == 200 or "may be missing" in dumped["warnings"][0]["text"]
        assert not [stack for stack in stacks if stack not in ([("parked", 3)], [("churn", 7)], [("<module>", 12)], [])]
        # Nor has a busy one the callee of another moment.
        assert not any("randrange" in names(task) for task in dumped["tasks"])


def test_a_free_threaded_build_says_that_they_are_missing(processes):
    source = "import greenlet, time; print('ready', flush=True); time.sleep(1000)"
    target = processes.python(interpreters.find("conda-3.14t"), source, env=with_packages("greenlet-3.14t"))
    assert "parked greenlets" in gpuprof("dump", "-p", target.pid).stderr
