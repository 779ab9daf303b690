"""Makes the captures of a large job out of those of a small one.

    clone_ranks.py FOLDER COUNT ODD_RANK

FOLDER holds rank0 to rank2, of which rank1 is the odd one, and the schema's Python module.
"""

import sys
from pathlib import Path

from chunk_files import read_chunks, schema_in, write_chunks

RANKS_ON_A_HOST = 8


def main() -> None:
    folder, count, odd_rank = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    schema = schema_in(folder, "capture")
    for rank in range(count):
        chunks = list(read_chunks(folder / f"rank{1 if rank == odd_rank else rank % 2 * 2}", schema))
        for chunk in chunks:
            chunk.producer = rank + 1
            if chunk.HasField("info"):
                chunk.info.host = f"node{rank // RANKS_ON_A_HOST}"
            for process in chunk.processes:
                process.rank = rank
        write_chunks(folder / f"{rank}.gpuprof", chunks)


if __name__ == "__main__":
    main()
