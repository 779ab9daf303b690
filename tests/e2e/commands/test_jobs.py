"""Choosing processes by their job, and opening a window at a set time."""

import contextlib
import importlib
import os
import sys
import time
from pathlib import Path

import grpc
import pytest
from gpu_support import Job, events_by_name, warnings_of
from support import AS_NOBODY, DEBIAN, ROOT, SLEEPER, TIMEOUT, children_of, report, run, status_of, wait_until

SECOND = 10**9
NAP = "import time; print('ready', flush=True); time.sleep(1000)"
# Without the variables of any job that the tests themselves run in.
CLEAN = ["env", "-i", f"PATH={os.environ['PATH']}"]


class Client:
    """gRPC's own Python client of a daemon."""

    def __init__(self, channel):
        self.messages = importlib.import_module("proto.control_pb2")
        self.stub = importlib.import_module("proto.control_pb2_grpc").ControlStub(channel)

    def begin(self, targets, **request):
        events = self.stub.Capture(self.messages.CaptureRequest(targets=targets, **request), timeout=TIMEOUT)
        return next(events).capture_id, events

    def stop(self, capture_id):
        self.stub.StopCapture(self.messages.StopCaptureRequest(capture_id=capture_id))

    def finish(self, events, *flags):
        Path("out.gpuprof").write_bytes(b"".join(event.data for event in events))
        return report("out.gpuprof", *flags)

    def dump(self, **targets):
        return self.finish(self.stub.Dump(self.messages.DumpRequest(targets=targets), timeout=TIMEOUT))

    def failure(self, **targets):
        with pytest.raises(grpc.RpcError) as caught:
            self.dump(**targets)
        return caught.value


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    run(sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}", outputs, "proto/capture.proto", "proto/control.proto")
    return folder


@pytest.fixture
def connect(generated, monkeypatch):
    monkeypatch.syspath_prepend(generated)
    options = [("grpc.default_authority", "localhost")]
    with contextlib.ExitStack() as stack:
        yield lambda path: Client(stack.enter_context(grpc.insecure_channel(f"unix://{path}", options=options)))


@pytest.fixture
def client(processes, folder, connect):
    return connect(processes.daemon(folder).socket)


class Host:
    """A pid namespace with a daemon. Its processes are told apart by the last word of their commands."""

    DUMP = """
import ast, os, sys, grpc._channel
from proto import control_pb2, control_pb2_grpc
os.setgid(int(sys.argv[1])); os.setuid(int(sys.argv[1]))
channel = grpc.insecure_channel("unix:gpuprofd.sock", options=[("grpc.default_authority", "localhost")])
try:
    events = control_pb2_grpc.ControlStub(channel).Dump(control_pb2.DumpRequest(targets=ast.literal_eval(sys.argv[2])))
    open(sys.argv[3], "wb").write(b"".join(event.data for event in events))
except grpc.RpcError as error:
    print(error.code().name, error.details())
"""

    def __init__(self, processes, folder, generated):
        self.processes, self.generated = processes, generated
        outer = processes.ready(CLEAN, "unshare", "-pf", "--mount-proc", "sh", "-c", "echo ready; exec sleep 1000")
        self.inside = [*CLEAN, "nsenter", "-p", "-m", "-w", "-t", *children_of(outer.pid)]
        processes.daemon(folder, self.inside)

    def python(self, name, *prefix):
        self.processes.ready(self.inside, "env", prefix, DEBIAN, "-c", NAP, name)

    def failure(self, *job_ids, uid=0):
        variables = ["env", "SLURM_JOB_ID=client", f"PYTHONPATH={self.generated}"]
        targets = repr({"job_ids": job_ids})
        return run(self.inside, variables, sys.executable, "-c", self.DUMP, uid, targets, f"{uid}.gpuprof").stdout

    def dump(self, *job_ids, uid=0):
        assert self.failure(*job_ids, uid=uid) == ""
        return last_words(report(f"{uid}.gpuprof"))


@pytest.fixture
def host(processes, folder, generated, root):
    return Host(processes, folder, generated)


def last_words(result):
    return sorted(process["command"][-1] for process in result["processes"])


def test_a_job_is_found_among_all_processes(host):
    host.python("mine", "SLURM_JOB_ID=77")
    host.python("other", "SLURM_JOB_ID=770")
    host.python("jobless")
    host.python("torchrun", "TORCHELASTIC_RUN_ID=abc")
    host.python("cleared", "SLURM_JOB_ID=77", "sh", "-c", 'env -i "$@"; true', "sh")
    host.python("nested", "SLURM_JOB_ID=77", "sh", "-c", 'SLURM_JOB_ID=78 "$@"; true', "sh")
    assert host.dump("77") == ["cleared", "mine"]
    assert host.dump("0", "78") == ["jobless", "nested", "torchrun"]


def test_why_no_job_matches(host):
    host.python("mine", "SLURM_JOB_ID=77", *AS_NOBODY)
    host.python("roots", "SLURM_JOB_ID=secret")
    host.processes.ready(host.inside, "env", "SLURM_JOB_ID=79", "sh", "-c", "echo ready; exec sleep 1000")
    host.processes.ready(host.inside, "bash", "-c", "echo ready; exec -a 'slurmstepd: [80.0]' sleep 1000")

    assert host.dump("77", "secret", uid=65534) == ["mine"]
    said = host.failure("5", uid=65534)
    assert said.startswith("NOT_FOUND") and "job ids 77;" in said and "another user" in said and "secret" not in said
    # A guess at what is in another's environment is not confirmed.
    assert host.failure("secret", uid=65534).replace("secret", "5") == said
    assert "it belongs to another user" in host.failure("80", uid=65534)
    assert "NOT_FOUND job 79 is running here, but has no Python process yet" in host.failure("79")


def test_every_form_of_a_job_id_narrows_the_pids(processes, client):
    array = ["SLURM_ARRAY_JOB_ID=10", "SLURM_STEP_ID=0"]
    jobs = {
        "a": ["SLURM_JOB_ID=11", "SLURM_ARRAY_TASK_ID=1", *array],
        "b": ["SLURM_JOB_ID=12", "SLURM_ARRAY_TASK_ID=2", *array],
        "c": ["SLURM_JOB_ID=12", "SLURM_STEP_ID=1", "TORCHELASTIC_RUN_ID=run"],
        "d": ["PBS_JOBID=13.server"],
    }
    pids = [processes.ready(CLEAN, variables, DEBIAN, "-c", NAP, name).pid for name, variables in jobs.items()]
    pids.append(processes.ready(CLEAN, DEBIAN, "-c", f"import os; os.environ['LSB_JOBID'] = '14'; {NAP}", "e").pid)
    expected = {"10": "ab", "10_2": "b", "10_1.0": "a", "12": "bc", "12.1": "c", "run": "c", "13": "d", "14": "e"}
    for job_id, names in expected.items():
        result = client.dump(pids=pids, job_ids=[job_id])
        assert (last_words(result), result["warnings"]) == (list(names), []), job_id
    failure = client.failure(pids=pids, job_ids=["1"])
    assert failure.code() == grpc.StatusCode.NOT_FOUND and "11, 12, 13.server, 14" in failure.details()


def test_a_job_that_starts_in_the_delay_or_the_window(processes, client):
    script = f'echo ready; while read job name; do SLURM_JOB_ID=$job {DEBIAN} -c "$0" $name & done'
    shell = processes.ready(CLEAN, "sh", "-c", script, NAP)

    def start(job, name):
        print(job, name, file=shell.stdin, flush=True)
        assert shell.stdout.readline() == "ready\n"

    targets = {"pids": [shell.pid], "job_ids": ["7"]}
    _, in_vain = client.begin({**targets, "job_ids": ["9"]}, delay_ns=6 * SECOND)
    capture_id, events = client.begin(targets, delay_ns=6 * SECOND)
    start(7, "early")
    received = [next(events)]
    start(8, "other")
    start(7, "late")
    wait_until(lambda: received.append(next(events)) or "late" in last_words(client.finish(received)))
    client.stop(capture_id)
    assert last_words(client.finish([*received, *events])) == ["early", "late"]
    assert "belongs to job 9" in warnings_of(client.finish(in_vain))


def test_another_job_is_not_injected(processes, client):
    mine, other = (processes.python([*CLEAN, f"SLURM_JOB_ID={job}", DEBIAN], SLEEPER) for job in (1, 2))
    client.finish(client.begin({"pids": [mine.pid, other.pid], "job_ids": ["1"]}, inject=True, duration_ns=1)[1])
    assert (status_of(mine.pid)["Threads"], status_of(other.pid)["Threads"]) == ("2", "1")


def test_the_limit_counts_neither_launchers_nor_workers(processes, client):
    Path("rank.py").write_text(
        "import os, time\n"
        "source = 'def _worker_loop(): print(flush=True); time.sleep(1000)\\n_worker_loop()'\n"
        "if os.fork() == 0: exec(compile(source, 'torch/utils/data/_utils/worker.py', 'exec'))\n"
        "time.sleep(1000)\n"
    )
    launcher = processes.python(
        [*CLEAN, DEBIAN],
        """
        import subprocess, sys, time
        for rank in "012":
            subprocess.Popen([sys.executable, "rank.py"], env={"RANK": rank}, stdout=subprocess.PIPE).stdout.readline()
        print("ready", flush=True); time.sleep(1000)
        """,
    )
    *kept, left_out = sorted(children_of(launcher.pid))
    result = client.dump(pids=[launcher.pid], limit=2)
    assert {p["pid"] for p in result["processes"]} == {launcher.pid, *kept, *(children_of(pid)[0] for pid in kept)}
    assert f"left out pid {left_out};" in warnings_of(result)


def test_the_window_opens_at_its_start_and_has_nothing_from_before(processes, client):
    job = Job(processes)
    job.begin("""
        import time
        while not count("traced"): launch("early"); time.sleep(0.01)
        synchronize(); result = time.monotonic_ns()
    """)
    start = time.monotonic_ns() + 3 * SECOND
    capture_id, events = client.begin({"pids": [job.pid]}, start_ns=start, delay_ns=SECOND)
    traced_since = job.result()
    first = next(events)
    assert start - SECOND <= traced_since and time.monotonic_ns() >= start + SECOND
    job.run("launch('inside'); synchronize()")
    client.stop(capture_id)
    found = events_by_name(client.finish([first, *events], "--by", "kernel"))
    assert found["inside"] == 1
    # Only an overloaded machine takes until the window to begin tracing.
    assert "early" not in found or traced_since > start + SECOND


def test_a_start_that_has_passed(processes, client):
    target = processes.python(DEBIAN, SLEEPER)
    _, events = client.begin({"pids": [target.pid]}, start_ns=time.monotonic_ns() - 2 * SECOND, duration_ns=10**8)
    result = client.finish(events)
    assert result["quality"]["samples"] > 0
    assert 2 <= float(warnings_of(result).removeprefix("the window opened ").split()[0]) < TIMEOUT


@pytest.mark.parametrize(
    ("targets", "start", "rule"),
    [
        ({}, -1, "start_ns"),
        ({}, 2**62, "start_ns"),
        ({"job_ids": [""]}, 0, "job id"),
        ({"job_ids": ["1"] * 999}, 0, "job ids"),
    ],
)
def test_bad_requests(processes, client, targets, start, rule):
    with pytest.raises(grpc.RpcError) as caught:
        client.begin({"pids": [processes.python(DEBIAN, SLEEPER).pid], **targets}, start_ns=start)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT and rule in caught.value.details()
