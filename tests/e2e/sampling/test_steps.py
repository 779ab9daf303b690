"""Steps, --iterations and --repeat."""

import itertools
from pathlib import Path

import pytest
from gpu_support import Job, events_by_name
from support import DEBIAN, SLEEPER, WORKLOADS, gpuprof, report, trace
from synthetic import Capture

OPTIMIZER = ("wrapper", "/site-packages/torch/optim/optimizer.py", 500, 490)
BACKWARD = ("backward", "/site-packages/torch/autograd/__init__.py", 300, 200)

STEPPER = """
    import time
    def work():
        time.sleep(0.05)
        time.sleep(0.05)
    print("ready", flush=True)
    while True: work()
"""


def at(line, *inner):
    return (("train", "train.py", line, 1), *inner)


def steps_of(loop, *flags, seed=0):
    file = Capture(seed, seconds=10).thread("MainThread", loop, jitter=0.02).save("job.gpuprof")
    (found,) = report(file, *flags)["steps"]
    return found


@pytest.mark.parametrize(
    "loop, milliseconds",
    [
        ([(at(2), 40), (at(3, BACKWARD), 60), (at(4, OPTIMIZER), 30)], 130),
        # An optimizer that mostly falls between two samples.
        ([(at(2), 40), (at(3, BACKWARD), 57), (at(4, OPTIMIZER), 3)], 100),
        # Gradients accumulated over three passes.
        ([*[(at(2), 30), (at(3, BACKWARD), 40)] * 3, (at(4, OPTIMIZER), 40)], 250),
        # Two optimizers: on two lines, as in a GAN, and in a loop.
        ([(at(2, BACKWARD), 40), (at(3, OPTIMIZER), 30), (at(4, BACKWARD), 50), (at(5, OPTIMIZER), 30)], 150),
        ([(at(2), 30), (at(3, BACKWARD), 40), (at(4, OPTIMIZER), 30), (at(5), 30), (at(4, OPTIMIZER), 30)], 160),
    ],
)
def test_steps_are_found_from_the_optimizer(loop, milliseconds):
    found = steps_of(loop)
    assert found["count"] == pytest.approx(10_000 / milliseconds - 1, abs=2)
    assert found["median_us"] == pytest.approx(1000 * milliseconds, rel=0.06)
    assert found["sampled"] and not found["too_short"] and not any(step["slow"] for step in found["steps"])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "loop",
    [
        [(at(2), 1), (at(3, BACKWARD), 1), (at(4, OPTIMIZER), 2)],
        [(at(2), 6), (at(3, BACKWARD), 9), (at(4, OPTIMIZER), 4)],
    ],
)
def test_steps_that_samples_cannot_tell_apart_are_not_guessed(loop, seed):
    found = steps_of(loop, seed=seed)
    assert found["too_short"] and found["count"] == 0
    assert "too short to count" in gpuprof("report", "job.gpuprof").stdout


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("passes, optimizer_ms", [(3, 3), (1, 0.5), (1, 0.01)])
def test_long_steps_with_a_quick_optimizer_are_not_too_short(passes, optimizer_ms, seed):
    loop = [*[(at(2), 120 / passes), (at(3, BACKWARD), 180 / passes)] * passes, (at(4, OPTIMIZER), optimizer_ms)]
    found = steps_of(loop, seed=seed)
    assert not found["too_short"]
    if found["count"] > 0:
        assert found["median_us"] == pytest.approx(300_000, rel=0.06)
    else:
        assert found["median_pass_us"] == pytest.approx(300_000 / passes, rel=0.06)
        assert f"{found['passes']} backward passes" in gpuprof("report", "job.gpuprof").stdout


@pytest.mark.parametrize("rare", [at(3), at(2, ("serve", "train.py", 13, 10))], ids=["between", "within"])
def test_many_quick_calls_are_not_counted_as_the_few_pauses_between_them(rare):
    call = [(at(2, ("serve", "train.py", line, 10)), 7) for line in (11, 12)]
    found = steps_of([*call * 130, (rare, 200)], "--step-function", "serve")
    assert found["count"] == 0 and found["too_short"]


def test_what_the_slow_steps_did_differently():
    usual = [(at(2), 40), (at(3, BACKWARD), 60), (at(4, OPTIMIZER), 30)]
    found = steps_of([*usual * 9, (at(7, ("save", "train.py", 20, 19)), 400), *usual])
    slow = [step for step in found["steps"] if step["slow"]]
    assert len(slow) in (5, 6) and all(step["duration_us"] > 450_000 for step in slow)
    (excess,) = found["excess"]
    assert (excess["name"], excess["line"]) == ("save", 20) and excess["time_us"] == pytest.approx(400_000, rel=0.05)
    assert "save (train.py:20)" in gpuprof("report", "job.gpuprof").stdout


def test_a_step_function_with_and_without_time_between_its_calls():
    serve = [(at(2, ("serve", "train.py", line, 10)), 40) for line in (11, 12)]
    assert steps_of(serve, "--step-function", "serve")["median_us"] == pytest.approx(80_000, rel=0.06)
    spaced = steps_of([*serve, (at(3), 120)], "--step-function", "serve")
    assert spaced["median_us"] == pytest.approx(80_000, rel=0.06) and spaced["count"] == pytest.approx(49, abs=2)
    assert "no whole call of other" in gpuprof("report", "job.gpuprof", "--step-function", "other").stdout


def test_a_traces_own_steps():
    (found,) = report(trace("nccl_rank0.json.gz"))["steps"]
    assert found["count"] == 2 and not found["sampled"]
    assert all(step["duration_us"] == pytest.approx(610_000, rel=0.05) for step in found["steps"])


def test_iterations_keeps_exactly_the_kernels_of_its_steps(processes, torch_python):
    job = Job(processes, python=torch_python)
    job.run("""
        import threading, time, torch, train_transformer as job
        model, optimizer = job.build("cuda")
        def step(): job.train_step(model, optimizer, "cuda")
        def work(): return count("kernels") + count("copies") + count("memsets")
        def train():
            while True: step(); time.sleep(0.01)
        step(); step()
    """)
    per_step = job.run("before = work(); step(); result = work() - before")
    job.run("threading.Thread(target=train, daemon=True).start()")
    summary = gpuprof("capture", "-p", job.pid, "--iterations", 7, "--memory", "-o", "job.gpuprof").stdout
    result = report("job.gpuprof", "--by", "kernel")
    assert sum(events_by_name(result).values()) == 7 * per_step
    (found,) = result["steps"]
    assert found["count"] == 7 and not found["sampled"] and f"Steps of process {job.pid}: 7," in summary
    assert sum(step["duration_us"] for step in found["steps"]) == pytest.approx(result["duration_us"], abs=1)
    (pool,) = (pool for pool in result["memory"] if pool["pool"] == "cuda")
    assert pool["peak"]["allocated"] == job.value("torch.cuda.max_memory_allocated()")
    assert not any("cut" in warning["text"] for warning in result["warnings"])


@pytest.mark.alone
def test_iterations_on_the_cpu(processes, torch_python):
    job = processes.ready(torch_python, WORKLOADS / "train_transformer.py", "--seconds", 200)
    gpuprof("capture", "-p", job.pid, "--iterations", 5, "--no-native", "-o", "job.gpuprof")
    result = report("job.gpuprof", "--thread", "main")
    assert result["steps"][0]["count"] == 5
    assert result["total"] + result["quality"]["unsampled_us"] == pytest.approx(result["duration_us"], abs=2)


@pytest.mark.alone
def test_iterations_of_a_step_function_under_run():
    source = STEPPER.replace("\n    ", "\n").replace("while True:", "for _ in range(25):")
    gpuprof("run", "--iterations", 4, "--step-function", "work", "-o", "job.gpuprof", "--", DEBIAN, "-c", source)
    (found,) = report("job.gpuprof")["steps"]
    assert found["count"] == 4 and found["median_us"] >= 90_000


@pytest.mark.parametrize(
    "source, flags, reason",
    [
        (SLEEPER, ["-d", 1], "no optimizer step came"),
        (STEPPER, ["-d", 1, "--step-function", "rest"], "no call of rest came"),
        (STEPPER, ["-d", 1.5, "--step-function", "work"], "of 50 steps came"),
        (STEPPER.replace("time.sleep(0.05)", "sum(range(999))"), ["--step-function", "work"], "too short to count"),
    ],
)
@pytest.mark.alone
def test_steps_that_do_not_come_are_told_and_the_capture_is_kept(processes, source, flags, reason):
    job = processes.python(DEBIAN, source)
    result = gpuprof("capture", "-p", job.pid, "--iterations", 50, "--no-native", "-o", "job.gpuprof", flags, status=3)
    assert reason in result.stderr and report("job.gpuprof")["quality"]["samples"] > 0


@pytest.mark.alone
def test_a_schedule(processes):
    job = processes.python(DEBIAN, SLEEPER)
    gpuprof("capture", "-p", job.pid, "-d", 0.1, "--delay", 0.3, "--repeat", 3, "-o", "v1.2.svg")
    assert sorted(path.name for path in Path().glob("*.svg")) == ["v1.2-1.svg", "v1.2-2.svg", "v1.2-3.svg"]
    times = [Path(f"v1.2-{turn}.svg.gpuprof").stat().st_mtime for turn in (1, 2, 3)]
    assert all(later - earlier >= 0.39 for earlier, later in itertools.pairwise(times))


@pytest.mark.alone
def test_a_schedule_ends_with_its_command():
    flags = ["-d", 0.2, "--repeat", 1000, "-o", "job.gpuprof"]
    gpuprof("run", flags, "--", DEBIAN, "-c", "import time; time.sleep(1.5); raise SystemExit(7)", status=7)
    assert 2 <= len(list(Path().glob("job-*.gpuprof"))) <= 9
    assert "never end" in gpuprof("run", "--repeat", 2, "--", "true", status=2).stderr
