"""Makes the captures of a large job out of those of a small one.

    clone_ranks.py FOLDER COUNT ODD_RANK

FOLDER holds rank0 to rank2, of which rank1 is the odd one, and the schema's Python module.
"""

import importlib
import struct
import sys
from pathlib import Path

HEADER_BYTES = 12
RANKS_ON_A_HOST = 8


def main() -> None:
    folder, count, odd_rank = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    sys.path.append(str(folder))
    schema, zstandard = map(importlib.import_module, ["proto.capture_pb2", "zstandard"])
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    for rank in range(count):
        data = (folder / f"rank{1 if rank == odd_rank else rank % 2 * 2}").read_bytes()
        with (folder / f"{rank}.gpuprof").open("wb") as clone:
            at = clone.write(data[:HEADER_BYTES])
            while at < len(data):
                tag, length = struct.unpack_from("<4sI", data, at)
                chunk = schema.Chunk.FromString(zstandard.decompress(data[at + 8 : at + 8 + length]))
                at += 8 + length
                chunk.producer = rank + 1
                if chunk.HasField("info"):
                    chunk.info.host = f"node{rank // RANKS_ON_A_HOST}"
                for process in chunk.processes:
                    process.rank = rank
                frame = compressor.compress(chunk.SerializeToString())
                clone.write(struct.pack("<4sI", tag, len(frame)) + frame)


if __name__ == "__main__":
    main()
