"""Jobs on the stand-in for CUDA, with the agent."""

import ast
import json
import os
import textwrap
from pathlib import Path

import fakecuda
from support import BUILD, DEBIAN, WORKLOADS, interrupt, report

AGENT = BUILD / "lib/libgpuprof_agent.so"
WAYS_TO_LOAD = ["preload", "injection-path", "inject"]

KEEP_LAUNCHING = """
    import threading, time
    def keep_launching():
        while True: launch(); time.sleep(0.001)
    threading.Thread(target=keep_launching, daemon=True).start()
"""


def environment(way="preload", agent=AGENT, **settings):
    variables = fakecuda.environment(**{"tally": Path("tally.json").absolute(), **settings})
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(WORKLOADS), os.environ.get("PYTHONPATH")]))
    if way == "preload":
        variables["LD_PRELOAD"] += f" {agent}"
    elif way == "injection-path":
        variables["CUDA_INJECTION64_PATH"] = str(agent)
    return variables


def tally():
    """What the stand-in counted, once the job has exited."""
    return json.loads(Path("tally.json").read_text())


class Job:
    """fake_launcher.py, which runs what it is told."""

    def __init__(self, processes, way="preload", python=DEBIAN, prefix=(), **settings):
        self.processes = processes
        self.process = processes.ready(prefix, python, WORKLOADS / "fake_launcher.py", env=environment(way, **settings))
        self.pid = self.process.pid

    def begin(self, source):
        print(repr(textwrap.dedent(source)), file=self.process.stdin, flush=True)

    def result(self):
        return ast.literal_eval(self.process.stdout.readline())

    def run(self, source):
        self.begin(source)
        return self.result()

    def value(self, expression):
        return self.run(f"result = {expression}")

    def captured(self, source, *flags):
        """Runs `source` within one window, and returns the report by kernel."""
        profiler = self.processes.profiler(self.pid, *flags)
        self.run(source)
        interrupt(profiler)
        return report("capture.gpuprof", "--by", "kernel")

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait() == 0


def events_by_name(result):
    return {row["name"]: row["events"] for row in result["rows"] if row["events"]}


def warnings_of(result):
    return "\n".join(f"{warning['text']}; {warning['fix']}" for warning in result["warnings"])


def is_switched_off(job):
    counters = "subscribed", "enabled_kinds", "enabled_callbacks", "buffers_held"
    return job.value(f"[count(name) for name in {counters}]") == [0] * 4
