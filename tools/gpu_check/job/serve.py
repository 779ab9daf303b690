"""Calls the functions that the checker names on stdin, and answers on stdout, a line of JSON each."""

import faulthandler
import importlib
import json
import os
import select
import sys
from pathlib import Path


def serve(checker: int) -> None:
    faulthandler.enable()
    importlib.import_module("gpu_check.job.forking").allow_tracing_by(checker)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print there too.
    requests = open(0, "rb", buffering=0)  # A buffer would hide a line from select().
    for line in requests:
        name, arguments, repeat = json.loads(line)
        module, _, attribute = name.partition(".")
        function = getattr(importlib.import_module(f"gpu_check.job.{module}"), attribute)
        print(json.dumps(function(*arguments)), file=replies, flush=True)
        while repeat and not select.select([requests], [], [], 0.002)[0]:
            function(*arguments)


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2])
    serve(int(sys.argv[1]))
