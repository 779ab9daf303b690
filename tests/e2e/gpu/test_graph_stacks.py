"""A replayed node of a CUDA graph has the stack that recorded it, or else only that of its replay."""

import pytest
from gpu_support import Job, is_switched_off, warnings_of
from support import interrupt, report, status_of

NOT_SEEN = "not known where a CUDA graph was recorded"
SETUP = """
    def first(): launch("same")
    def clear(): memset(64)
    def second(): launch("same", 2)
    def upload(): copy(-1, 0, 100)
    def clear_again(): memset(32)
    def step(): first(); clear(); second(); upload(); clear_again()
    def serve(graph): replay(graph); synchronize()
"""
STEP = {
    ("serve", "first", "same"): 1,
    ("serve", "clear", "memset32"): 1,
    ("serve", "second", "same"): 2,
    ("serve", "upload", "Memcpy HtoD (Pageable -> Device)"): 1,
    ("serve", "clear_again", "Memset (Device)"): 1,
}


def own_function(frames):
    """The innermost one that the test has defined."""
    names = [frame.partition(" (")[0] for frame in frames if "(commands:" in frame]
    return names[-1] if names else frames[0] if frames else None


def nodes():
    """Counts by the function that replayed, the one that recorded, and name."""
    counts = {}
    for row in report("capture.gpuprof", "--by", "stack", "--metric", "gpu")["rows"]:
        stack, _, name = row["name"].rpartition(";")
        replayed, _, recorded = stack.partition(";[captured at];")
        key = own_function(replayed.split(";")), own_function(recorded.split(";")) if recorded else None, name
        counts[key] = counts.get(key, 0) + row["events"]
    return counts


def started(processes, **settings):
    job = Job(processes, **settings)
    job.run(SETUP)
    return job


@pytest.mark.parametrize("release", ["11.8", "12.9", "13.0", "13.5"])
def test_each_node_has_its_own_stack_in_this_window_and_the_next(processes, release):
    job = started(processes, cupti=release, faults="unordered")
    result = job.captured("graph = instantiate(record(step)); serve(graph)")
    assert nodes() == STEP and NOT_SEEN not in warnings_of(result)
    job.captured("serve(graph); driver.cuGraphExecDestroy(graph)")
    assert nodes() == STEP and is_switched_off(job)


def test_a_clone_keeps_its_stacks_and_a_child_graph_loses_them(processes):
    started(processes).captured("""
        original, clone = record(step), ctypes.c_void_p()
        driver.cuGraphClone(ctypes.byref(clone), original)
        driver.cuGraphDestroy(original)
        serve(instantiate(clone))
        child = instantiate(record(second))
        def parent(): replay(child); first()
        def serve_parent(): replay(instantiate(record(parent)))
        serve_parent()
    """)
    assert nodes() == STEP | {("serve_parent", "first", "same"): 1, ("serve_parent", None, "same"): 2}


def test_a_graph_from_before_the_agent_looked_has_its_replay_and_a_warning(processes):
    job = started(processes)
    job.run("graph = instantiate(record(second))")
    result = job.captured("serve(graph); serve(graph)")
    assert nodes() == {("serve", None, "same"): 4} and warnings_of(result).count(NOT_SEEN) == 1


def test_wrong_correlation_ids_cost_only_the_replays_stack(processes):
    job = started(processes, faults="graph_ids")
    job.captured("graph = instantiate(record(second))")
    result = job.captured("serve(graph)")
    assert nodes() == {("[launch not seen]", "second", "same"): 2} and result["quality"]["launch_not_seen"] == 2


@pytest.mark.parametrize("release, kernel, in_window", [("13.0", "same", 1), ("13.0", "other", 0), ("13.5", "same", 0)])
def test_an_updated_node_loses_its_stack(processes, release, kernel, in_window):
    job = started(processes, cupti=release)
    job.captured("graph = instantiate(record(first))")
    update = f"assert driver.cuGraphExecUpdate_v2(graph, record(lambda: launch('{kernel}')), None) == 0"
    if not in_window:
        job.run(update)
    job.captured(f"{update if in_window else 'pass'}; serve(graph)")
    assert nodes() == {("serve", None, kernel): 1}


@pytest.mark.long
def test_notes_are_bounded_and_those_of_a_live_graph_are_kept(processes):
    job = started(processes)
    profiler = processes.profiler(job.pid, "--no-native")
    job.run("""
        import time
        graph = instantiate(record(step))
        def churn(graphs, nodes, letters):
            for _ in range(graphs):
                name = f"f{time.monotonic_ns()}".ljust(letters, "x")
                exec(f"def {name}(): launch('churn', {nodes})", globals())
                driver.cuGraphExecDestroy(instantiate(record(globals().pop(name))))
                replay(graph)
                time.sleep(0.001)
        churn(30, 5000, 1)
    """)
    before = int(status_of(job.pid)["VmRSS"].split()[0])
    # Unbounded, the first would take 30 MB. The second's names fill both the notes' tables and the window's.
    job.run("churn(50, 5000, 1)")
    assert int(status_of(job.pid)["VmRSS"].split()[0]) - before < 15 << 10
    job.run("churn(1500, 1, 4000); synchronize()")
    interrupt(profiler)
    assert nodes() == {("churn", *key[1:]): 1580 * count for key, count in STEP.items()}


PYTORCH = """
    import threading, torch
    torch.ones(1)  # This job starts CUDA first, so the agent learns of PyTorch only now.
    x, y = torch.ones(64, 64, device="cuda"), torch.ones(64, device="cuda")
    model = torch.nn.ModuleDict({"layer": torch.nn.Linear(64, 64, bias=False, device="cuda")}).requires_grad_(False)
    stream = torch.cuda.Stream()
    def sine(): x.sin_()
    def cosine(): x.cos_()
    def product(): model["layer"](x)
    kernel = ctypes.c_void_p()
    driver.cuModuleGetFunction(ctypes.byref(kernel), None, b"bare")
    def bare(): driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, ctypes.c_void_p(stream.cuda_stream), None, None)
    def serve(graph): graph.replay(); torch.cuda.synchronize()
    def capture(*parts):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            for part in parts: part()
        return graph
    library = ctypes.CDLL(torch._C.__file__)
    def has_callbacks(): return bool(library._ZN2at12hasCallbacksEv() & 1)
"""


def pytorch_job(processes, python, **settings):
    job = Job(processes, python=python, **settings)
    job.run(PYTORCH)
    return job


def recorders():
    """How many nodes each function has recorded."""
    counts = {}
    for (_, recorder, name), count in nodes().items():
        # PyTorch may fill in the random generator's state before a replay.
        if "FillFunctor<long>" not in name:
            counts[recorder] = counts.get(recorder, 0) + count
    return counts


def test_a_preloaded_agent_notes_captures_between_windows(processes, torch_python):
    job = pytorch_job(processes, torch_python)
    job.run("""
        def idle_until(done):
            while not done.is_set(): torch.ones(4).sum()
        done = threading.Event()
        thread = threading.Thread(target=idle_until, args=[done])
        thread.start()
        def look(): seen.append((has_callbacks(), count("subscribed")))
        seen = []
        look()
        graph = capture(*[sine, bare, cosine, cosine, product] * 50, look)
        look()
        done.set(); thread.join()
    """)
    assert job.value("seen") == [(False, 0), (True, 0), (False, 0)]
    job.captured("serve(graph)")
    assert recorders() == {"sine": 50, "cosine": 100, "product": 50, None: 50}
    rows = report("capture.gpuprof", "--by", "module", "--metric", "gpu")["rows"]
    assert [row["events"] for row in rows if row["name"] == "layer"] == [50]

    # A capture that fails leaves nothing behind, and the next is noted.
    job.run("""
        try: capture(sine, lambda: driver.cuCtxSynchronize(), cosine)
        except RuntimeError: torch.cuda.set_stream(torch.cuda.default_stream())
        else: raise AssertionError
    """)
    assert job.value("has_callbacks()") is False

    # A window takes over in the middle of a capture.
    job.run("graph = torch.cuda.CUDAGraph(); torch.cuda.set_stream(stream); graph.capture_begin(); sine()")
    job.captured("cosine(); bare(); graph.capture_end(); serve(graph)")
    assert recorders() == {"sine": 1, "cosine": 1, "bare": 1}
    assert job.value("has_callbacks()") is False
    job.finish()


@pytest.mark.parametrize(
    "settings",
    [
        {"faults": "node_numbers"},
        pytest.param({"faults": "old_driver"}, marks=pytest.mark.long),
        pytest.param({"prefix": ["env", "GPUPROF_GRAPH_HOOKS=0"]}, marks=pytest.mark.long),
    ],
)
def test_without_proof_nodes_keep_the_stack_of_their_replay(processes, torch_python, settings):
    job = pytorch_job(processes, torch_python, **settings)
    job.run("def again(): x.sin_()\nseen = []\ngraph = capture(lambda: seen.append(has_callbacks()), sine, again)")
    assert job.value("seen") == [settings.get("faults") == "node_numbers"]
    job.captured("serve(graph)")
    assert recorders() == {None: 2}
