"""What the agent records, and that each event has its true stack and time."""

import fakecuda
import pytest
from gpu_support import Job, environment, events_by_name, warnings_of
from support import DEBIAN, folded, function_names, gpuprof, interrupt, report, wait_until


@pytest.mark.parametrize("release", ["11.8", "12.9", "13.0", "13.5"])
def test_every_kind_of_work(processes, release):
    result = Job(processes, cupti=release, devices=2).captured("""
        launch("_Z3addIfEvPT_", count=3, microseconds=100)
        launch("triton_poi_fused_0", device=1, stream=2)
        copy(-1, 0, 4096); copy(0, -1, 100); copy(0, 1, 512); memset(64)
        launch_graph("node", 5)
        synchronize()
    """)
    rows = {row["name"]: row for row in result["rows"]}
    assert {name: (row["events"], row["bytes"]) for name, row in rows.items()} == {
        "add<float>": (3, 0),
        "triton_poi_fused_0": (1, 0),
        "node": (5, 0),
        "Memcpy HtoD (Pageable -> Device)": (1, 4096),
        "Memcpy DtoH (Device -> Pageable)": (1, 100),
        "Memcpy PtoP (Device -> Device)": (1, 512),
        "Memset (Device)": (1, 64),
    }
    assert rows["add<float>"]["self"] == pytest.approx(300, abs=2)
    assert rows["triton_poi_fused_0"]["launches"] == [
        {"device": 1, "stream": 9, "graph": 0, "grid": [2, 3, 4], "block": [32, 2, 1], "events": 1}
    ]
    assert rows["node"]["launches"][0]["graph"] != 0
    assert [(gpu["device"], gpu["uuid"], gpu["name"]) for gpu in result["gpus"]] == [
        (device, f"GPU-facec0da-0123-4567-89ab-00000000000{device}", "Fake GPU") for device in (0, 1)
    ]
    assert result["quality"]["launch_not_seen"] == result["quality"]["dropped_events"] == 0

    calls = events_by_name(report("capture.gpuprof", "--metric", "api"))
    assert (calls["cuLaunchKernel"], calls["cuGraphLaunch"], calls["cuCtxSynchronize"]) == (4, 1, 1)


def test_stacks_equal_pythons_own(processes, python):
    job = Job(processes, python=python)
    job.run("""
        import asyncio, threading
        truth = {}
        def here():
            name, frame, frames = f"k{len(truth)}", sys._getframe(1), []
            while frame:
                frames.append(f"{frame.f_code.co_name} ({frame.f_code.co_filename}:{frame.f_lineno})")
                frame = frame.f_back
            truth[name] = frames[::-1]
            return name
        def generator():
            for _ in range(2): yield launch(here())
        async def coroutine():
            await asyncio.sleep(0)
            [launch(here()) for _ in range(2)]
        class Thing:
            def __init__(self): launch(here())
        def 下(depth): return 下(depth - 1) if depth else launch(here())
    """)
    job.captured("""
        list(generator()); asyncio.run(coroutine()); 下(300)
        for _ in range(20): Thing()
        thread = threading.Thread(target=下, args=(3,)); thread.start(); thread.join()
        # Each is freed before the next is made, and so has the same addresses.
        for i in range(200): exec(compile("\\n" * (i % 7) + f"def f{i % 3}(): launch(here())\\nf{i % 3}()", f"made{i % 5}", "exec"))
    """)
    found = {stack[-1]: list(stack[:-2]) for stack in folded("capture.gpuprof", "--metric", "gpu")}
    assert found == job.value("truth")


@pytest.mark.parametrize("faults", ["late", "unordered", "unknown", "drift", "tsc", "late,unordered,unknown,drift"])
@pytest.mark.alone
def test_times_are_right_however_records_come(processes, faults):
    job = Job(processes, faults=faults)
    result = job.captured("""
        import time
        launch("first", microseconds=200_000); synchronize()
        time.sleep(0.3)
        launch("many", count=10_000, microseconds=0); synchronize()
    """)
    assert events_by_name(result) == {"first": 1, "many": 10_000}
    assert result["rows"][0]["self"] == pytest.approx(200_000, rel=0.005)
    assert result["quality"]["launch_not_seen"] == result["quality"]["dropped_events"] == 0

    # On the sampler's clock, the first kernel comes before the sleep and the others after it.
    def sleeps(*flags):
        return any(
            "time_sleep" in str(stack) or "clock_nanosleep" in str(stack) and "commands:4" in str(stack)
            for stack in folded("capture.gpuprof", *flags)
        )

    middle = next(
        f"{t}ms"
        for t in range(0, 5000, 20)
        if sleeps("--to", f"{t + 20}ms") and sleeps("--from", f"{t}ms", "--to", f"{t + 20}ms")
    )
    assert events_by_name(report("capture.gpuprof", "--by", "kernel", "--to", middle)) == {"first": 1}
    assert events_by_name(report("capture.gpuprof", "--by", "kernel", "--from", middle)) == {"many": 10_000}


@pytest.mark.parametrize("fault", ["incomplete", "dropped"])
def test_what_cupti_loses_is_counted(processes, fault):
    quality = Job(processes, faults=fault).captured("launch(count=1000)")["quality"]
    assert (quality["gpu_events"], quality["dropped_gpu_events"]) == (900, 100)


def test_a_graph_of_ten_thousand_kernels(processes):
    result = Job(processes).captured("def replay(): launch_graph('node', 10_000)\nreplay()")
    assert events_by_name(result) == {"node": 10_000} and result["quality"]["dropped_events"] == 0
    (stack,) = folded("capture.gpuprof", "--metric", "gpu")
    assert function_names(stack)[-3:] == ["replay", "launch_graph", "node"]


def test_launches_into_a_graph_are_not_work(processes):
    result = Job(processes).captured(
        "driver.fakecuda_begin_capture(); launch('captured', 5); driver.fakecuda_end_capture(); launch('real')"
    )
    assert events_by_name(result) == {"real": 1}


@pytest.mark.alone
def test_communication_is_told_from_compute(processes):
    result = Job(processes).captured("""
        launch("gemm", microseconds=400_000)
        launch("_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE", microseconds=800_000, stream=1)
        synchronize()
    """)
    (gpu,) = result["gpus"]
    assert gpu["compute_us"] == pytest.approx(400_000, rel=0.01)
    assert gpu["non_compute_us"] == pytest.approx(400_000, rel=0.2)
    assert gpu["overlap_percent"] == pytest.approx(50, abs=10)
    assert (gpu["idle_us"], gpu["events"]) == (0, 2)


def test_tables_start_anew_and_nothing_is_lost_by_it(processes):
    job = Job(processes)
    profiler = processes.profiler(job.pid)
    # A launch takes about 2.6 kB, so a round fits in the 1 MiB left in tables that are due to start anew.
    for end in range(300, 4_501, 300):
        job.run(f"""
            for i in range({end} - 300, {end}):
                exec(compile(f"launch('k{{i}}')", f"{{i}}-" + "x" * 1000, "exec"))
        """)
        wait_until(lambda end=end: report("capture.gpuprof", "--limit", 1)["quality"]["gpu_events"] == end)
    interrupt(profiler)
    assert report("capture.gpuprof")["quality"]["launch_not_seen"] == 0
    stacks = folded("capture.gpuprof", "--metric", "gpu")
    assert len(stacks) == 4_500
    for stack in stacks:
        assert stack[-3].startswith(f"<module> ({stack[-1][1:]}-x")


def test_run_has_the_very_first_launch(folder):
    (folder / "job.py").write_text("from fake_launcher import *\nlaunch('first', microseconds=5)\n")
    gpuprof("run", "-o", "job.gpuprof", "--", "sh", "-c", f"{DEBIAN} job.py; true", env=environment(None))
    assert events_by_name(report("job.gpuprof", "--by", "kernel")) == {"first": 1}


def test_nvml_adds_the_state_of_the_device(processes, monkeypatch):
    with_agent, without = Job(processes), Job(processes, None)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fakecuda.FOLDER / "nvml"))
    monkeypatch.setenv("FAKECUDA_NVML_PIDS", str(without.pid))
    for job in with_agent, without:
        (gpu,) = job.captured("import time; launch(); time.sleep(1)")["gpus"]
        assert (gpu["utilization_percent"], gpu["power_watts"], gpu["peak_memory_bytes"]) == (75, 250, 4 << 30)
        assert gpu["events"] == (job is with_agent)
        assert "75% utilisation, 4.0 GiB of 16.0 GiB, 250 W" in gpuprof("report", "capture.gpuprof").stdout


def test_without_the_agent_it_says_how_to_get_kernels(processes):
    job = Job(processes, None)
    result = job.captured("import time; launch(); time.sleep(0.2)")
    assert result["quality"]["samples"] > 0 and result["rows"] == []
    assert "--inject" in warnings_of(result) and "agent-path" in warnings_of(result)
    assert "no GPU events" in gpuprof("export", "capture.gpuprof", "-f", "folded", "--metric", "gpu").stderr
    assert job.captured("launch()", "--no-agent")["warnings"] == []
    assert "has CUDA but no agent" in gpuprof("doctor", "-p", job.pid).stdout


def test_no_agent_leaves_it_asleep(processes):
    job = Job(processes)
    assert job.captured("launch()", "--no-agent")["rows"] == []
    assert job.value("count('traced')") == 0
