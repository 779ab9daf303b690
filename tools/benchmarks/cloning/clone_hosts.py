"""Makes the capture of a large job out of that of one host with eight ranks.

    clone_hosts.py FOLDER RANKS

FOLDER holds that capture as `host`, and the schema's Python module. It gets job.gpuprof.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chunk_files import read_chunks, schema_in, write_chunks

RANKS_ON_A_HOST = 8


def chunks_of_job(folder: Path, ranks: int) -> Iterator[Any]:
    schema = schema_in(folder, "capture")
    for first in range(0, ranks, RANKS_ON_A_HOST):
        for chunk in read_chunks(folder / "host", schema):
            chunk.producer = first + 1
            if chunk.HasField("info"):
                chunk.info.host = f"node{first // RANKS_ON_A_HOST}"
            for process in chunk.processes:
                process.rank += first
            del chunk.notices[:]
            for group in (group for record in chunk.process_groups for group in record.groups):
                own, step, count = group.rank_runs
                group.rank_runs[:] = (0, 1, ranks) if count == RANKS_ON_A_HOST else (first + own, step, count)
            yield chunk


def main() -> None:
    folder = Path(sys.argv[1])
    write_chunks(folder / "job.gpuprof", chunks_of_job(folder, int(sys.argv[2])))


if __name__ == "__main__":
    main()
