"""The checker's end of a PyTorch process that runs job/serve.py."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpu_check.findings import Failure
from gpu_check.processes import Process

JOB_FOLDER = Path(__file__).resolve().parent / "job"


class Job(Process):
    def __init__(self, python: list[str], log: Path, environment: dict[str, str]) -> None:
        command = [*python, "-B", str(JOB_FOLDER / "serve.py"), str(os.getpid())]
        super().__init__(command, log, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.windows = 0

    def call(self, function: str, *arguments: object) -> Any:
        """`function` is "module.name", of a module in job/."""
        self._send(function, arguments, repeat=False)
        return self._receive()

    @contextlib.contextmanager
    def repeating(self, function: str) -> Iterator[None]:
        self._send(function, (), repeat=True)
        self._receive()
        yield
        self.call("launches.nothing")

    def finish(self) -> int:
        self.popen.communicate()
        return self.popen.returncode

    def _send(self, function: str, arguments: tuple[object, ...], repeat: bool) -> None:
        # If the job has ended, the missing reply tells how.
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([function, arguments, repeat]), file=self.popen.stdin, flush=True)

    def _receive(self) -> Any:
        assert self.popen.stdout
        line = self.popen.stdout.readline()
        if not line:
            raise Failure(f"the job ended with status {self.popen.wait()}:\n{self.last_words()}")
        return json.loads(line)
