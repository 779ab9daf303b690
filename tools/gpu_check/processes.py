"""Starts processes that can be ended together with their children."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from pathlib import Path
from typing import Any


class Process:
    def __init__(self, command: list[str], log: Path, **options: Any) -> None:
        self.log = log
        with log.open("w") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, **options}
            self.popen = subprocess.Popen(command, text=True, start_new_session=True, **options)

    def last_words(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-12:])

    def kill(self) -> None:
        # Once it has been waited for, its id may be someone else's.
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            # One that is stuck in the driver may never end.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(5)
