"""The pool `host`: what it samples, what it calls a leak, and what a job can notice of it."""

import os
import textwrap

import interpreters
import pytest
from gpu_support import AGENT, warnings_of
from support import DEBIAN, PROGRAMS, WORKLOADS, gpuprof, interrupt, report, status_of, wait_until

MIB = 1 << 20
CASES = WORKLOADS.parent / "cases"
LIBRARY = PROGRAMS / "liballocations.so"
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}

RUNS_COMMANDS = f"""
    import ctypes, os, sys, time
    def load():
        library = ctypes.CDLL("{LIBRARY}")
        library.address_of_calloc.restype = ctypes.c_void_p
        return library
    def python_allocator():
        fields = (ctypes.c_void_p * 5)()
        ctypes.pythonapi.PyMem_GetAllocator(2, fields)
        return list(fields)
    print("ready", flush=True)
    for line in sys.stdin:
        result = None
        exec(compile(eval(line), "commands", "exec"))
        print(repr(result), flush=True)
"""


class PlainJob:
    """Python with neither PyTorch nor CUDA."""

    def __init__(self, processes, python=DEBIAN, **variables):
        self.processes = processes
        self.process = processes.python(python, RUNS_COMMANDS, env={**os.environ, **variables})

    def run(self, source):
        print(repr(textwrap.dedent(source)), file=self.process.stdin, flush=True)
        return eval(self.process.stdout.readline())

    def profiler(self):
        return self.processes.profiler(self.process.pid, "--inject", "--memory", "--no-native")

    def captured(self, source):
        profiler = self.profiler()
        self.run(source)
        interrupt(profiler)
        return report("capture.gpuprof")


def bytes_by_line(metric):
    rows = report("capture.gpuprof", "--by", "line", "--metric", metric, "--pool", "host", "--limit", 1000)["rows"]
    return {row["line"]: row["total"] for row in rows if row["file"] == "commands" and row["name"] == "<module>"}


def leaks_of(result):
    return [finding for finding in result["findings"] if finding["kind"] == "leak"]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_each_way_to_allocate_is_estimated_with_its_frees(processes, allocator):
    job = PlainJob(processes, LD_PRELOAD=ALLOCATORS[allocator])
    job.run("take = load().take")
    assert ALLOCATORS[allocator] in job.run("result = open('/proc/self/maps').read()")
    ways = ["malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "new", "mmap"]
    sizes = {way: (2, 64 << 10) if way == "mmap" else (128, 1024) for way in ways}
    lines = [f"take(b'{way}', *{sizes[way]}, {keep})" for way in ways for keep in (True, False)]
    loop = "\n    ".join(["for _ in range(256):", *lines, "time.sleep(0.005)"])
    result = job.captured(f"{loop}\nassert load().bad_alloc_is_caught()")
    allocated, live = bytes_by_line("alloc"), bytes_by_line("live")
    for number, line in enumerate(lines, 2):
        assert allocated[number] == pytest.approx(32 * MIB, rel=0.45), line
        if "False" in line:
            assert live.get(number, 0) < MIB, line
        elif "realloc" in line:  # It also frees the small block that it starts from.
            assert live[number] == pytest.approx(32 * MIB, rel=0.45)
        else:
            assert live[number] == pytest.approx(allocated[number], abs=MIB), line
    assert [(pool["pool"], pool["sampled"]) for pool in result["memory"]] == [("host", True)]
    assert "host memory (sampled): about" in gpuprof("report", "capture.gpuprof", "--metric", "live").stdout


@pytest.mark.parametrize(
    "python, allocator",
    [
        *(pytest.param(*name.values, "", marks=name.marks) for name in interpreters.matrix()),
        ("conda-3.15", "mimalloc"),
        ("debian", "malloc"),
        ("debian", "debug"),
    ],
)
def test_pythons_objects_are_blamed_on_the_line_that_made_them(processes, python, allocator):
    job = PlainJob(processes, interpreters.find(python), PYTHONMALLOC=allocator)
    job.run("kept, before = [], python_allocator()")
    job.captured("""
        for _ in range(100):
            temporary = list(map(bytes, [200] * 2000)); del temporary
            kept += map(bytes, [200] * 500)
            time.sleep(0.005)
    """)
    live = bytes_by_line("live")
    assert live[4] == pytest.approx(100 * 500 * 240, rel=0.45) and live.get(3, 0) < MIB
    assert job.run("result = python_allocator() == before and set(kept) == {bytes(200)}")


@pytest.mark.parametrize("python", ["conda-3.14", "conda-3.15"])
def test_compiled_code_allocates_at_no_false_line(processes, python):
    job = PlainJob(processes, interpreters.find(python), PYTHON_JIT="1")
    job.run("""
        def grow(count):
            chain, number = None, 0.5
            for _ in range(count):
                len(sys.argv)
                number = number + 1.0
                chain = [chain, number]
            return chain
        for _ in range(20): grow(20000)
    """)
    job.captured("kept = [grow(20000) for _ in range(50)]")
    result = report("capture.gpuprof", "--by", "line", "--metric", "alloc", "--pool", "host")
    rows = {row["line"]: row for row in result["rows"] if row["name"] == "grow"}
    assert rows[0]["marker"] == "[jit]" and rows[0]["self"] > 0.8 * result["total"] and 5 not in rows


def test_nothing_stays_behind_in_the_job_or_in_its_forks(processes):
    job = PlainJob(processes)
    job.run("""
        import _ctypes, threading
        library = load()
        def state(): return library.address_of_calloc(), python_allocator()
        before = state()
    """)
    profiler = job.profiler()
    assert job.run("result = [now != then for now, then in zip(state(), before)]") == [True, True]
    statuses = job.run("""
        def churn():
            while result is None: library.take(b"new", 1000, 5000, False)
        threads = [threading.Thread(target=churn) for _ in range(3)]
        for thread in threads: thread.start()
        statuses = set()
        for _ in range(30):
            if os.fork() == 0:
                load().take(b"malloc", 100, 1 << 16, False)
                os._exit(state() != before)
            statuses.add(os.wait()[1])
        result = statuses
        for thread in threads: thread.join()
    """)
    interrupt(profiler)
    assert statuses == {0} and job.run("result = state() == before")


def test_a_library_comes_and_goes_during_the_window(processes):
    job = PlainJob(processes)
    job.run("import _ctypes; library = load(); real = library.address_of_calloc(); _ctypes.dlclose(library._handle)")
    profiler = job.profiler()
    for _ in range(2):
        job.run("library = load()")
        wait_until(lambda: job.run("result = library.address_of_calloc() != real"))
        job.run("library.take(b'malloc', 1, 64 << 20, True); _ctypes.dlclose(library._handle)")
        assert LIBRARY.name not in job.run("result = open('/proc/self/maps').read()")
    job.run("for _ in range(300): _ctypes.dlclose(load()._handle)")
    interrupt(profiler)
    assert bytes_by_line("live")[1] == pytest.approx(128 * MIB, abs=2 * MIB)
    assert job.run("result = load().address_of_calloc() == real")


def test_tracemalloc_works_before_and_during_a_window(processes):
    job = PlainJob(processes)
    job.run("import tracemalloc; before = python_allocator()")
    work = "kept = list(map(bytes, [200] * 20_000))"
    assert "tracemalloc" not in warnings_of(job.captured(f"tracemalloc.start(); {work}"))
    assert "stop tracemalloc" in warnings_of(job.captured(work))
    assert job.run("result = tracemalloc.get_traced_memory()[0]") > 4 * MIB
    job.run("tracemalloc.stop()")
    job.captured(f"del kept; {work}")
    assert job.run("result = python_allocator() == before")


@pytest.mark.alone
def test_a_long_queue_is_no_leak_but_a_list_is(processes):
    job = PlainJob(processes, LD_PRELOAD=str(AGENT))
    job.run("import collections; kept = collections.deque(map(bytearray, [1 << 16] * 2000), 2000)")
    steps = "for _ in range(400): kept.append(bytearray(1 << 16)); time.sleep(0.01)"
    result = job.captured(steps)
    assert leaks_of(result) == [] and "is not called a leak" in warnings_of(result)
    job.run("kept = list(kept)")
    (leak,) = leaks_of(job.captured(steps))
    assert leak["bytes"] == pytest.approx(25 * MIB, rel=0.2) and "about" in leak["text"]


@pytest.mark.parametrize(
    "program, mode, advice",
    [
        ("host_patterns.py", "records", "and bound it; or"),
        ("tensor_patterns.py", "validation", "torch.no_grad()"),
        pytest.param("host_patterns.py", "concat", "Keep only the latest part", marks=pytest.mark.long),
        pytest.param("tensor_patterns.py", "total", "Keep loss.item()", marks=pytest.mark.long),
        pytest.param("tensor_patterns.py", "outputs", "and bound it, or", marks=pytest.mark.long),
    ],
)
@pytest.mark.alone
def test_following_the_advice_ends_the_leak(processes, torch_python, program, mode, advice):
    def profile(*flags):
        """The leaks in 500 steps, and by how much those made the job grow."""
        job = processes.ready(torch_python, CASES / program, mode, *flags)
        profiler = processes.profiler(job.pid, "--inject", "--memory", "--no-native")
        sizes = []
        for _ in range(2):
            assert all(job.stdout.readline() == "step\n" for _ in range(250))
            sizes.append(int(status_of(job.pid)["VmRSS"].split()[0]) << 10)
        interrupt(profiler)
        job.kill()
        return leaks_of(report("capture.gpuprof")), sizes[1] - sizes[0]

    (leak,), growth = profile()
    assert advice in leak["text"]
    leaks, growth_after = profile("--fixed")
    assert leaks == [] and growth_after < growth / 3
