"""Makes the capture of a large job out of that of one host with eight ranks.

    clone_hosts.py FOLDER RANKS

FOLDER holds that capture as `host`, and the schema's Python module. It gets job.gpuprof.
"""

import importlib
import struct
import sys
from pathlib import Path

HEADER_BYTES = 12
RANKS_ON_A_HOST = 8


def main() -> None:
    folder, ranks = Path(sys.argv[1]), int(sys.argv[2])
    sys.path.append(str(folder))
    schema, zstandard = map(importlib.import_module, ["proto.capture_pb2", "zstandard"])
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    data, at, chunks = (folder / "host").read_bytes(), HEADER_BYTES, []
    while at < len(data):
        tag, length = struct.unpack_from("<4sI", data, at)
        chunks.append(zstandard.decompress(data[at + 8 : at + 8 + length]))
        at += 8 + length
    with (folder / "job.gpuprof").open("wb") as clone:
        clone.write(data[:HEADER_BYTES])
        for first in range(0, ranks, RANKS_ON_A_HOST):
            for chunk in map(schema.Chunk.FromString, chunks):
                chunk.producer = first + 1
                if chunk.HasField("info"):
                    chunk.info.host = f"node{first // RANKS_ON_A_HOST}"
                for process in chunk.processes:
                    process.rank += first
                del chunk.notices[:]
                for group in (group for record in chunk.process_groups for group in record.groups):
                    own, step, count = group.rank_runs
                    group.rank_runs[:] = (0, 1, ranks) if count == RANKS_ON_A_HOST else (first + own, step, count)
                frame = compressor.compress(chunk.SerializeToString())
                clone.write(struct.pack("<4sI", tag, len(frame)) + frame)


if __name__ == "__main__":
    main()
