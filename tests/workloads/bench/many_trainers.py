"""Eight ranks of train_transformer.py under one parent. They share nothing, so each one's stack changes all the time."""

import os
import subprocess
import sys
from pathlib import Path

command = [sys.executable, Path(__file__).parents[1] / "train_transformer.py", *sys.argv[1:]]
ranks = [subprocess.Popen(command, env={**os.environ, "RANK": str(rank)}, stdout=subprocess.PIPE) for rank in range(8)]
for rank in ranks:
    rank.stdout.readline()
print("ready", os.getpid(), flush=True)
for rank in ranks:
    rank.wait()
