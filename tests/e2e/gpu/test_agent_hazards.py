"""The agent never makes a job wait for its device, and stays out of a job that it would harm."""

import os

import fakecuda
import interpreters
import pytest
from gpu_support import AGENT, KEEP_LAUNCHING, Job, events_by_name, is_switched_off, warnings_of
from support import PROGRAMS, capture, dump, gpuprof, interrupt, report, run, wait_until


def in_a_thread(body):
    return f"""
        import threading, time
        rounds, released = 0, ctypes.c_uint32()
        def repeat():
            global rounds
            while True: {body}; rounds += 1; time.sleep(0.001)
        threading.Thread(target=repeat, daemon=True).start()
    """


def assert_goes_on(job):
    before = job.value("rounds")
    wait_until(lambda: job.value("rounds") > before + 2)


@pytest.mark.parametrize("release", ["11.8", "13.0"])
@pytest.mark.alone
def test_windows_repeat_and_detach_as_the_job_synchronizes(processes, release):
    job = Job(processes, cupti=release)
    job.run(in_a_thread("launch(); launch_graph('node', 2); synchronize()"))
    wait_until(lambda: dump(job.pid, "--no-native")["processes"][0]["agent"] == "ready")
    descriptors = len(os.listdir(f"/proc/{job.pid}/fd"))
    for window in range(1, 9):
        result = report(capture(job.pid, seconds=0.2), "--by", "kernel")
        assert events_by_name(result)["kernel"] > 0
        assert is_switched_off(job)
        assert job.value("count('finalizes')") == (0 if release == "11.8" else window)
        assert ("before CUDA 12.6" in warnings_of(result)) == (release == "11.8")
    assert job.value("count('imposed_waits')") == 0
    wait_until(lambda: len(os.listdir(f"/proc/{job.pid}/fd")) == descriptors)


SYNCHRONIZING = in_a_thread("synchronize()").replace("\n        ", "\n")


@pytest.mark.parametrize(
    "source, reason",
    [
        ("launch(); synchronize()", "did not synchronize again"),
        ("launch(microseconds=100_000_000)", "had not ended"),
        (KEEP_LAUNCHING, "could deadlock"),
        ("launch()" + SYNCHRONIZING, "could deadlock"),
        (in_a_thread("launch(device=1); synchronize()"), "could deadlock"),
        ("launch(); synchronize(); driver.fakecuda_begin_capture()", "stays attached"),
    ],
    ids=["idle", "hung", "launching", "two threads", "two devices", "capturing"],
)
def test_where_detaching_is_unsafe_it_says_what_remains(processes, source, reason):
    job = Job(processes, devices=2)
    assert reason in warnings_of(job.captured(source))
    assert is_switched_off(job) and job.value("count('finalizes')") == 0


def test_a_warning_of_several_processes_is_printed_once(processes):
    jobs = [Job(processes), Job(processes)]
    profiler = processes.profiler(",".join(str(job.pid) for job in jobs))
    for job in jobs:
        job.run("launch(); synchronize()")
    (line,) = [line for line in interrupt(profiler)[1].splitlines() if "stays attached" in line]
    assert all(str(job.pid) in line for job in jobs)
    assert warnings_of(report("capture.gpuprof")).count("stays attached") == 2


@pytest.mark.parametrize("fault", ["", "enable_waits", "disable_waits"])
@pytest.mark.alone
def test_a_kernel_that_the_host_releases_after_its_launch(processes, fault):
    job = Job(processes, faults=fault)
    job.run(in_a_thread("released.value = 0; launch_held('held', released); released.value = 1; copy(0, -1, 8)"))
    for _ in range(4):
        assert events_by_name(report(capture(job.pid, seconds=0.2), "--by", "kernel"))["held"] > 0
        assert_goes_on(job)
    assert job.value("count('imposed_waits')") == 0


@pytest.mark.alone
def test_attaching_to_a_hung_gpu_costs_neither_stacks_nor_later_captures(processes):
    job = Job(processes, None, faults="enable_waits")
    job.run("released = ctypes.c_uint32(); launch_held('hung', released)")
    for _ in range(2):
        result = report(capture(job.pid, "--inject"))
        assert result["quality"]["ticks"] > 10 and "CUPTI is still waiting for the GPU" in warnings_of(result)
    job.run("released.value = 1")
    assert events_by_name(job.captured("launch()")) == {"kernel": 1}
    assert is_switched_off(job)


def test_a_gpu_that_hangs_in_the_window_keeps_what_had_ended(processes):
    job = Job(processes, faults="disable_waits")
    result = job.captured("released = ctypes.c_uint32(); launch(count=5); launch_held('hung', released); launch()")
    assert events_by_name(result) == {"kernel": 5}
    assert (result["quality"]["dropped_events"], result["quality"]["unfinished_gpu_events"]) == (0, 2)
    assert "2 outlasted the window" in gpuprof("report", "capture.gpuprof").stdout
    job.run("released.value = 1")
    assert events_by_name(job.captured("launch('later')")) == {"later": 1}


def test_nvml_that_never_answers_holds_up_nothing(processes, folder):
    job = Job(processes)
    daemon = processes.daemon(folder, prefix=fakecuda.nvml_prefix("nvml_hangs"))
    for seconds in 3, 0.3, 0.3:
        assert "NVML does not answer" in warnings_of(
            report(capture(job.pid, "--socket", daemon.socket, seconds=seconds))
        )
    names = [open(f"/proc/{daemon.pid}/task/{tid}/comm").read() for tid in os.listdir(f"/proc/{daemon.pid}/task")]
    assert names.count("nvml\n") == 1
    daemon.terminate()
    assert daemon.wait() == 0


@pytest.mark.parametrize(
    "variables, refused",
    [({}, False), ({"RANK": "0", "WORLD_SIZE": "2"}, True), ({"CUDA_VISIBLE_DEVICES": "0,1"}, True)],
)
def test_an_agent_of_the_last_release_gives_stacks_only_where_it_could_deadlock(processes, variables, refused):
    job = Job(processes)
    # That release has no revision in its endpoint, and is otherwise the same to the daemon.
    job.run(f"""
        os.environ.update({variables})
        (ctypes.c_uint32 * 10).in_dll(ctypes.CDLL({str(AGENT)!r}), "gpuprof_agent_door")[9] = 0
    """)
    result = job.captured("import time; launch(); time.sleep(0.1)")
    assert result["quality"]["samples"] > 0
    assert ("agent is of an older gpuprof" in warnings_of(result)) == refused == (result["rows"] == [])


@pytest.mark.parametrize("way", [None, "preload"])
def test_a_job_at_its_limit_of_descriptors_keeps_them_all(processes, way):
    job = Job(processes, way, prefix=["prlimit", "--nofile=256:"])
    wait_until(lambda: dump(job.pid, "--no-native")["processes"][0]["agent"] == ("ready" if way else ""))
    job.run("""
        held = []
        while True:
            try: held.append(os.dup(0))
            except OSError: break
        os.close(held.pop())
    """)
    job.run(in_a_thread("os.close(os.dup(0))"))
    result = gpuprof("capture", "-p", job.pid, "--inject", "-d", 0.3, "-o", "capture.gpuprof", status=3)
    assert "of its 256 file descriptors are free" in result.stderr and "prlimit" in result.stderr
    assert_goes_on(job)


FORKER = """
    import os, sys
    print("ready", flush=True)
    for _ in sys.stdin:
        if os.fork() == 0: os._exit(0)
        print("forked", flush=True)
"""


@pytest.mark.parametrize("filters, status", [("error", 3), ("error::DeprecationWarning", 3), ("error::UserWarning", 0)])
def test_a_thread_is_not_injected_where_it_would_make_fork_raise(processes, filters, status):
    target = processes.python([interpreters.find("conda-3.15"), "-W", filters], FORKER)
    result = gpuprof("capture", "-p", target.pid, "--inject", "-d", 0.1, "-o", "capture.gpuprof", status=status)
    assert ("would make os.fork() fail" in result.stderr) == (status == 3)
    assert target.communicate("\n")[0] == "forked\n"


@pytest.mark.parametrize("flags, threads", [([], "2"), (["-W", "error"], "1")])
def test_nor_does_a_preloaded_agent_start_one(flags, threads):
    script = f"""
import ctypes, os
ctypes.CDLL("{PROGRAMS / "libc10.so"}"); ctypes.CDLL(None)._ZN3c1022memoryProfilingEnabledEv()
if os.fork() == 0: os._exit(0)
print(len(os.listdir("/proc/self/task")))
"""
    result = run(interpreters.find("conda-3.15"), flags, "-c", script, env=os.environ | {"LD_PRELOAD": str(AGENT)})
    assert result.stdout.split() == [threads]


def test_it_steps_aside_for_a_job_that_imports_the_bindings_of_cupti(processes):
    job = Job(processes)
    profiler = processes.profiler(job.pid)
    job.run("launch(); synchronize(); sys.modules['cupti.cupti'] = sys")
    wait_until(lambda: is_switched_off(job))
    assert "imported cupti-python" in interrupt(profiler)[1]
    assert report("capture.gpuprof")["quality"]["gpu_events"] == 1
    assert "there are only stacks" in warnings_of(job.captured("launch()"))
